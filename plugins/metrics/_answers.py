"""An answer's own words, apart from its citation marks."""

import re

from harness import Sample

_CITATION = re.compile(r"\s*\[\d+(?:\s*,\s*\d+)*\]")


def uncited(sample: Sample) -> str:
    """The answer without marks such as [1], unless a reference has the same mark in it."""

    def kept(mark: re.Match[str]) -> str:
        return mark[0] if any(mark[0].strip() in it for it in sample.references) else ""

    return _CITATION.sub(kept, sample.answer or "")
