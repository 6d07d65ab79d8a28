"""Writes commands.md from each command's --help. Run it after changing a command."""

from collections.abc import Iterator
from pathlib import Path

import click

from harness.cli import cli

PAGE = Path(__file__).parent / "reference/commands.md"
OPENING = """\
# Commands

<!-- Written by `python docs/command_list.py`. -->

This page gives the `--help` of every command. In the name of a command or an option, `-` and `_`
are the same: `harness run-eval --dry-run` works too.

Results go to standard output. Notes, errors and progress go to standard error, so `--json` can be
piped to another program.

## Progress

A run first says how large it is, as in `running 3 variants, 1 task, 300 samples in all`. On a
terminal, one line then shows the time so far and what the run is doing:

```text
[00:04] variant 1 of 3, task support: answering and scoring 7/100, 00:42 left (context_k=1)
```

The time left is an estimate for that step alone. In a log, such as a CI job's, the same line is
written after 15 seconds. The pause then doubles with each line, up to five minutes.

A line that starts with `note:` bears on the results, and is also kept in `results.yml`. Each note
is shown once, however many variants it applies to. A line that starts with `waiting:` says why
nothing moves, such as a provider's rate limit.
"""


def contexts(context: click.Context | None = None) -> Iterator[click.Context]:
    """One for `harness`, and one for each command and subcommand."""
    context = context or click.Context(
        cli, info_name="harness", terminal_width=78, **cli.context_settings
    )
    yield context
    if isinstance(context.command, click.Group):
        for name, command in context.command.commands.items():
            yield from contexts(click.Context(command, context, name, **command.context_settings))


def page() -> str:
    sections = [
        f"## {context.command_path}\n\n```text\n{context.get_help()}\n```\n"
        for context in contexts()
    ]
    return "\n".join([OPENING, *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
