import json

import click


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
def ls(as_json: bool) -> None:
    """List the installed metrics and other plugins.

    The names in the list are those that a job can use. For a metric, it also gives the inputs that
    the metric needs, and the range of its scores.

    \b
    Example:
      harness ls
    """
    from harness.core.display import Table
    from harness.plugin.catalogue import catalogue

    found = catalogue()
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    for kind, items in found.items():
        columns = ["needs", "range", "summary"] if kind == "metrics" else ["summary"]
        rows = [[item["name"], *(_cell(item.get(column)) for column in columns)] for item in items]
        click.echo(f"{Table([kind, *columns], rows, labels=len(columns) + 1)}\n")


def _cell(value: object) -> str:
    return ", ".join(value) if isinstance(value, list) else str(value or "")
