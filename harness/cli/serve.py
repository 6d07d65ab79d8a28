from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import click

from harness.cli.options import PATH, no_cache_flag, task_option
from harness.core.errors import JobError


@click.command()
@click.option(
    "--run_config",
    required=True,
    type=PATH,
    help="The job file that names the metrics and judges. It needs no dataset.",
)
@task_option
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change one key of the job. May be repeated.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. To let other machines in, also set a token in "
    "HARNESS_SERVER_TOKEN.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=5000,
    show_default=True,
    help="The port to listen on. 0 picks a free one.",
)
@no_cache_flag
def serve(
    run_config: Path,
    task: str | None,
    overrides: tuple[str, ...],
    host: str,
    port: int,
    no_cache: bool,
) -> None:
    """Score answers that are sent over HTTP.

    The requests and replies have the shapes of open-rag-eval's API. The running server describes
    them at /docs. This command needs the `serve` extra.

    \b
    Example:
      harness serve --run_config job.yml --port 8080
    """
    if not all(map(find_spec, ("fastapi", "fastapi_offline", "uvicorn"))):
        raise JobError("the server needs an extra: pip install 'rag-harness[serve]'")
    from harness.job.file import JobFile
    from harness.server.access import listen, token_for
    from harness.server.app import make_server
    from harness.server.scoring import RequestScorer

    file = JobFile(run_config, overrides, datasets=False)  # it loads .env, which may have the token
    token = token_for(host)
    scoring = RequestScorer(file, task, use_cache=not no_cache)
    server = make_server(scoring, token)
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        root = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        click.echo(f"Serving {', '.join(scoring.scorers)} at {root}/api/v1; see {root}/docs")
        server.run([listener])
