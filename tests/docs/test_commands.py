"""The help of the commands, and the page that is generated from it."""

import re
import runpy
import shlex

import click
import pytest
from manual import ROOT

from harness.cli import cli

SCRIPT = runpy.run_path(ROOT / "docs/command_list.py")
every_command = pytest.mark.parametrize(
    "context", list(SCRIPT["contexts"]()), ids=lambda context: context.command_path
)


def parsed(words):
    """The path of the command that these words call. A wrong word raises, and nothing is run."""
    context = cli.make_context(words[0], [*words[1:]])
    rest = words[1:]
    while isinstance(context.command, click.Group):
        name, command, rest = context.command.resolve_command(context, rest)
        context = command.make_context(name, [*rest], context)
    return context.command_path


def test_the_page_is_up_to_date():
    written = SCRIPT["PAGE"].read_text(encoding="utf-8")
    assert written == SCRIPT["page"](), "run `python docs/command_list.py`"


@every_command
def test_a_command_has_examples_that_parse(context):
    examples = re.search(r"^  Examples?:\n(.+?)\n\n", context.get_help(), re.DOTALL | re.MULTILINE)
    assert examples
    for line in examples[1].replace("\\\n", "").splitlines():
        assert parsed(shlex.split(line)).startswith(context.command_path)


@pytest.mark.parametrize("line", ["run_eval", "ls --all", "milvus up --port x", "milvus start"])
def test_a_wrong_example_would_not_parse(line):
    with pytest.raises(click.UsageError):
        parsed(["harness", *line.split()])


@every_command
def test_every_option_is_explained_and_the_help_fits_a_terminal(context):
    options = [param for param in context.command.params if isinstance(param, click.Option)]
    assert [option.name for option in options if len((option.help or "").split()) < 3] == []
    assert max(map(len, context.get_help().splitlines())) < 80


def test_the_first_help_lists_every_command_with_its_whole_summary(command):
    listed = re.findall(r"^  (\w+)  +[A-Z].*\w\.$", command("--help").stdout, re.MULTILINE)
    assert listed == list(cli.commands)
