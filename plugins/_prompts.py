"""Prompt templates: sandboxed Jinja2, in which users' text is only ever a value."""

from collections.abc import Collection
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from harness import JobError
from harness.plugins._files import read_text

_JINJA = ImmutableSandboxedEnvironment(
    undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def bundled(name: str) -> Path:
    return Path(str(files("harness.templates")), "prompts", f"{name}.jinja")


class Prompt:
    """A template, which is refused if `variables` are given and it uses any other."""

    def __init__(self, path: Path, variables: Collection[str] | None = None) -> None:
        self._path, self.source = path, read_text(path)
        try:
            self.uses = meta.find_undeclared_variables(_JINJA.parse(self.source))
            self._template = _JINJA.from_string(self.source)
        except TemplateSyntaxError as error:
            raise JobError(f"{path}:{error.lineno}: {error.message}") from None
        if variables is not None and (unknown := self.uses - set(variables)):
            raise JobError(
                f"{path}: '{min(unknown)}' is not a variable; there are {', '.join(variables)}"
            )

    def render(self, **values: Any) -> str:
        try:
            return self._template.render(values)
        except Exception as error:
            raise JobError(f"{self._path}: {error}") from error
