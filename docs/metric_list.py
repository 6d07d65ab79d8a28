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

This page lists the built-in metrics. `harness ls` prints them too, along with those of your plugins.
The exact definitions are in [metrics](metrics.md), [judged metrics](judged-metrics.md) and
[text metrics](text-metrics.md).

- **Needs** are the [fields](datasets.md#samples) that a sample must have, and the models that the task
  must name: a `judge` or an `embedder`. `contexts` means that the passages must have their text. For
  `passages`, their ids are enough.
- **Keys and range** are for the default `params`. A metric with several keys gives one score for each.
  Higher is better unless the range says otherwise.
- **Calls** are the calls to the judge for one sample with k passages, m reference answers and c cited
  passages. Metrics that share a step pay for it once, so together they may take fewer calls.

The `retriever_*` rows are examples. Any other cutoff, and any other measure of pytrec_eval, works too.
"""
NAMES_OPENING = """\
## Names in other tools

A name in brackets is a metric that asks the same question by another method, so its figures are not
comparable with ours. The `rag_*` and `retriever_*` metrics are not listed, since they have the same
names as in NVIDIA's toolkit.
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
