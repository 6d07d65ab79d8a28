import json
import re
from contextlib import closing

import click

from harness.cli.options import json_flag

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "": 86_400}


@click.command()
@click.argument(
    "action", type=click.Choice(["show", "clear"]), default="show", metavar="[show|clear]"
)
@click.option(
    "--older_than",
    metavar="AGE",
    help="With clear, remove only entries older than this, such as 30d or 12h.",
)
@click.option(
    "--batch",
    "batches",
    multiple=True,
    metavar="ID",
    help="With clear, forget only this batch of `run_eval --batch`. Its calls are then made, and "
    "paid for, again. May be repeated.",
)
@json_flag
def cache(action: str, older_than: str | None, batches: tuple[str, ...], as_json: bool) -> None:
    """Show or clear the cache of model calls.

    The cache holds the replies of models, so that no call is paid for twice. `show`, the default,
    says where it is and what it holds. The variable HARNESS_CACHE_DIR names another folder for it.

    \b
    Examples:
      harness cache
      harness cache clear --older_than 30d
    """
    from harness.core.display import Table
    from harness.gateway.batch_api.ledger import Ledger, ledger_path
    from harness.gateway.traffic.cache import Cache, cache_path

    age = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhdw]?)", "0" if older_than is None else older_than)
    if not age or (older_than and action != "clear"):
        usage = "harness cache clear --older_than AGE"
        raise click.UsageError(f"use `{usage}`, with an age such as 30d")
    if batches:
        if action != "clear" or older_than:
            raise click.UsageError("use `harness cache clear --batch ID`, without --older_than")
        _show_removed(_give_up(batches), as_json)
        return
    path = cache_path()
    with closing(Cache(path if path.exists() else None)) as calls:
        if action == "clear":
            removed = calls.clear(float(age[1]) * _SECONDS[age[2]])
            if ledger_path().exists():
                with closing(Ledger()) as ledger:
                    ledger.clear(float(age[1]) * _SECONDS[age[2]])
            _show_removed(removed, as_json)
            return
        models = calls.contents()
    size = path.stat().st_size if path.exists() else 0
    if as_json:
        click.echo(json.dumps({"path": str(path), "bytes": size, "models": models}, indent=2))
        return
    click.echo(f"{path}: {sum(row['entries'] for row in models):,} entries, {size / 1e6:,.1f} MB")
    headers = ["kind", "model", "entries", "tokens", "oldest", "newest"]
    counts = {"entries": ",", "tokens": ","}
    if rows := [[format(row[key], counts.get(key, "")) for key in headers] for row in models]:
        click.echo(f"\n{Table(headers, rows, labels=2)}")


def _give_up(batches: tuple[str, ...]) -> int:
    from harness.gateway.batch_api.ledger import Ledger, ledger_path

    removed = 0
    if ledger_path().exists():
        with closing(Ledger()) as ledger:
            removed = sum(map(ledger.give_up, batches))
    if not removed:
        raise click.UsageError(f"{ledger_path()} has no batch {' or '.join(batches)}")
    return removed


def _show_removed(count: int, as_json: bool) -> None:
    click.echo(json.dumps({"removed": count}) if as_json else f"Entries removed: {count:,}")
