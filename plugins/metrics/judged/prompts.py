"""The judge's prompts: the bundled ones, or those in a job's own folder."""

import re
from pathlib import Path
from typing import Any

from harness import JobError
from harness.plugins._prompts import Prompt, bundled

_BUNDLED = bundled("judge").with_suffix("")
_OPTIONAL = {"query", "history"}


class JudgePrompt:
    """One step's template. An override has the bundled one's variables, and no others."""

    def __init__(self, step: str, folder: Path | None) -> None:
        self._prompt = Prompt(_BUNDLED / f"{step}.jinja")
        if folder and (path := folder / f"{step}.jinja") in _overrides(folder):
            self._prompt = _override(path, self._prompt.uses)
        self.source = self._prompt.source
        tags = "|".join(re.findall(r"</([\w-]+)>", self.source)) or "(?!)"
        self._tag_start = re.compile(rf"<(?=\s*(?:/\s*)?(?:{tags})\b)", re.IGNORECASE)

    def render(self, **values: Any) -> str:
        return self._prompt.render(**self._as_data(values)).rstrip()

    def _as_data(self, value: Any) -> Any:
        """The same, except that no text can open or close one of the template's own tags."""
        if isinstance(value, dict):
            return {key: self._as_data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._as_data(item) for item in value]
        return self._tag_start.sub("&lt;", value)


def _overrides(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise JobError(
            f"{folder} is not a folder; `prompts` names one with files like claims.jinja"
        )
    known = sorted(path.name for path in _BUNDLED.glob("*.jinja"))
    found = sorted(folder.glob("*.jinja"))
    for path in found:
        if path.name not in known:
            raise JobError(f"{path} is the prompt of no step; there are {', '.join(known)}")
    if not found:
        raise JobError(f"{folder} holds none of {', '.join(known)}")
    return found


def _override(path: Path, variables: set[str]) -> Prompt:
    prompt = Prompt(path, sorted(variables))
    if unused := variables - _OPTIONAL - prompt.uses:
        raise JobError(f"{path}: the template never uses {{{{ {min(unused)} }}}}")
    # Some mistakes, such as a misspelt attribute, show only when the template is filled.
    trial: dict[str, Any] = {name: ["text"] if name.endswith("s") else "text" for name in variables}
    prompt.render(**trial | {"history": [{"role": "user", "content": "text"}]})
    return prompt
