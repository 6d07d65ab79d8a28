import json

import click

from harness.cli.options import json_flag


@click.group()
def milvus() -> None:
    """Run a Milvus vector database in Docker.

    Only this machine can reach the server. Most jobs need none, since they use Milvus Lite, which
    is installed with the harness.

    \b
    Example:
      harness milvus up
    """


@milvus.command()
@click.option(
    "--port",
    type=click.IntRange(1, 65_535),
    metavar="N",
    help="The port to listen on, at 127.0.0.1. By default, 19530.",
)
def up(port: int | None) -> None:
    """Start the server, and wait until it is healthy.

    \b
    Example:
      harness milvus up --port 19531
    """
    from harness.cli import milvus_server

    with milvus_server.engine() as client:
        milvus_server.up(client, port)
        uri = milvus_server.status(client)["uri"]
    click.echo(f"Milvus is up. Under the retriever's params, set:\n\n  milvus_uri: {uri}")


@milvus.command()
@json_flag
def status(as_json: bool) -> None:
    """Show the server's state and address.

    The exit code is 1 unless the server is healthy.

    \b
    Example:
      harness milvus status --json
    """
    from harness.cli import milvus_server

    with milvus_server.engine() as client:
        found = milvus_server.status(client)
    click.echo(json.dumps(found) if as_json else " ".join(filter(None, found.values())))
    click.get_current_context().exit(int(found["state"] != "healthy"))


@milvus.command()
@click.option(
    "--delete_data", is_flag=True, help="Also remove the Docker volume that holds the indexes."
)
def down(delete_data: bool) -> None:
    """Stop the server, and remove what `up` made.

    The stored indexes are kept, unless you pass --delete_data.

    \b
    Example:
      harness milvus down --delete_data
    """
    from harness.cli import milvus_server

    with milvus_server.engine() as client:
        lines = list(milvus_server.down(client, delete_data))
    click.echo("\n".join(lines) or "There is nothing to remove.")
