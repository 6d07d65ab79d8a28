"""What `harness themes` prints, and what it adds to a run's folder."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from harness.analysis.sheet import Column
from harness.analysis.stored import read_run
from harness.analysis.theme_scores import Theme
from harness.analysis.themes import THEMES_FILE, read_themes, themes_text
from harness.core.display import Block, Bullets, Table, one_line
from harness.core.errors import JobError
from harness.core.figures import figure, interval
from harness.report.output import LOCK, check_writable, report_files
from harness.report.ownership import own_summaries
from harness.report.writing import write_files

_ROWS = 10


def check_free(folder: Path, task: str) -> None:
    """Refuses to overwrite a file of the user's. Called before any paid call."""
    check_writable(folder, [".", task])
    own_summaries(folder)
    path = folder / task / THEMES_FILE
    if path.exists() and read_themes(path) is None:
        raise JobError(f"{path} is not as `harness themes` wrote it; move or delete it")


def save_themes(folder: Path, task: str, questions: Mapping[str, Sequence[str]]) -> None:
    """The report is made from what the folder holds now, which may be a later run."""
    with FileLock(folder / LOCK):
        write_files(folder / task, {THEMES_FILE: [themes_text(questions)]})
        write_files(folder, report_files([read_run(folder)]))


def theme_blocks(themes: Sequence[Theme], column: Column) -> Iterator[Block]:
    worse = [theme for theme in themes if theme.worse]
    yield _sentence(themes, worse)
    usually_scored = sum(theme.scored for theme in themes) / sum(theme.size for theme in themes)
    # A theme with few scores may be one on which the system crashes or refuses, so it is not hidden.
    shown = [
        theme
        for place, theme in enumerate(themes)
        if place < _ROWS or theme.worse or theme.scored < theme.size * usually_scored / 2
    ]
    label = column.label + ("" if column.scale.higher_is_better else " (lower is better)")
    headers = ["theme", "", "questions", label, "95% interval"]
    yield Table(headers, list(map(_cells, shown)), labels=2)
    if len(shown) < len(themes):
        yield f"{len(themes) - len(shown)} more themes are in --json."
    if worse:
        examples = [one_line(text, 100) for text in worse[0].examples]
        yield Bullets(f'Typical of "{worse[0].name}":', examples)


def _sentence(themes: Sequence[Theme], worse: Sequence[Theme]) -> str:
    theme = themes[0]
    if theme.others is None:
        return f"No theme can be held against another: too few have a score for {theme.score}."
    facts = (
        f"{theme.score} is {figure(theme.value)} on its {theme.scored:,} "
        f"{'question' if theme.scored == 1 else 'questions'} and {figure(theme.others)} on the rest"
    )
    if theme.value == theme.others and not worse:
        return f"No theme is worse than the rest: {theme.score} is {figure(theme.value)} even on the weakest."
    if not worse:
        return (
            f"No theme is worse than the rest by more than chance would explain; "
            f'the weakest is "{theme.name}", where {facts}.'
        )
    more = len(worse) - 1
    also = f"; {more} more {'theme is' if more == 1 else 'themes are'} worse too" if more else ""
    return f'Look first at "{theme.name}": {facts}{also}.'


def _cells(theme: Theme) -> list[str]:
    size = f"{theme.size:,}" + f" ({theme.scored:,} scored)" * (theme.scored < theme.size)
    return [theme.name, "worse" * theme.worse, size, figure(theme.value), interval(theme.ci95)]
