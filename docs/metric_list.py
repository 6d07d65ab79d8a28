"""Writes metric-list.md from the registry. Run it after adding or changing a metric."""

import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Any

from harness.job import registry
from harness.plugin.catalogue import catalogue

PAGE = Path(__file__).parent / "reference/metric-list.md"
SYSTEMS = ("NVIDIA, ragas", "open-rag-eval", "rag-scorecard", "Valor")
OPENING = """\
# List of metrics

<!-- Written by `python docs/metric_list.py`. -->

Higher is better unless a range says otherwise. Keys and ranges are those of the default `params`.
Calls are to the judge LLM, for one sample and that metric alone, with k passages, m references and c
cited passages; metrics that share a step pay for it once. Definitions are in [metrics](metrics.md),
[judged metrics](judged-metrics.md) and [text metrics](text-metrics.md). The `retriever_*` rows are
examples: any measure of pytrec_eval works.
"""
NAMES_OPENING = """\
## Names in other tools

A name in brackets asks the same question by another method, so its figures are not comparable. Each
`rag_*` and `retriever_*` metric has the name that NVIDIA's toolkit gives it.
"""


def built_in() -> list[dict[str, Any]]:
    entries = registry.installed("metrics")
    ours = {entry.name for entry in entries if entry.module.startswith("harness.plugins.")}
    return [item for item in catalogue()["metrics"] if item["type"] in ours]


def page() -> str:
    """The registry knows neither calls nor other tools; a judged metric must have its `calls`."""
    facts = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    metrics, names = [], []
    for item in built_in():
        name = item["name"]
        calls = facts["calls"][name] if "judge" in item["needs"] else "0"
        metrics.append([f"`{name}`", item["summary"], ", ".join(item["needs"]), _keys(item), calls])
        if others := facts["names"].get(name):
            names.append([f"`{name}`", *others])
    return "\n".join(
        [
            OPENING,
            _table(["Metric", "Measures", "Needs", "Keys and range", "Calls"], metrics),
            NAMES_OPENING,
            _table(["Here", *SYSTEMS], names),
        ]
    )


def _keys(item: dict[str, Any]) -> str:
    if item["keys"] == [item["name"]]:
        return str(item["range"])
    by_range = defaultdict(list)
    for key, extent in item["ranges"].items():
        by_range[extent].append(f"`{key}`")
    return "; ".join(f"{', '.join(keys)}: {extent}" for extent, keys in by_range.items())


def _table(headers: list[str], rows: list[list[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
