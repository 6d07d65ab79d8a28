"""Describes the installed plugins, from the registry."""

import inspect
import math
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from harness.core.errors import describe
from harness.core.metrics import Metric, Scale
from harness.core.records import Json
from harness.job import registry
from harness.job.forms import FAMILIES, implied_params


def catalogue() -> dict[str, list[Json]]:
    found: dict[str, list[Json]] = {kind: [] for kind in registry.KINDS}
    for kind, items in found.items():
        for entry in registry.installed(kind):
            origin = {"type": entry.name, "package": registry.package(entry)}
            try:
                plugin = registry.load(kind, entry.name)
                name = entry.name
                described = (
                    _metrics(name, plugin) if kind == "metrics" else [_summary(name, plugin)]
                )
                items += [item | origin for item in described]
            except Exception as error:
                summary = f"BROKEN: {describe(error)}"
                items.append({"name": entry.name, "summary": summary, **origin})
    found["metrics"].sort(key=lambda item: item["name"].lower())
    return found


def meanings(metric: Metric, keys: Iterable[str]) -> Json:
    """From its docstring: the first line is the `summary`, and a line `key: text` explains a key.

    There, a `*` in a key stands for any text.
    """
    summary, *rest = (inspect.getdoc(metric.function) or "").split("\n")
    lines = [line.strip().split(": ", 1) for line in rest if ": " in line]
    explained = {key: text for key in keys for name, text in lines if fnmatchcase(key, name)}
    return {"summary": summary, "key_summaries": explained}


def stored_meanings(name: str, record: Json) -> Json:
    """Of a metric in `results.yml`. Earlier releases stored none, so the installed metric is asked."""
    if "summary" in record:
        return record
    try:
        plugin = registry.load("metrics", record["type"])
        params = implied_params(name, record["type"])
        return meanings(plugin if isinstance(plugin, Metric) else plugin(**params), record["keys"])
    except Exception:  # such as a metric in a user's own file, which is not run for this
        return {"summary": "", "key_summaries": {}}


def _summary(name: str, plugin: Any) -> Json:
    return {"name": name, "summary": (inspect.getdoc(plugin) or "").partition("\n")[0]}


def _metrics(name: str, plugin: Any) -> list[Json]:
    if isinstance(plugin, Metric):
        return [_metric(name, plugin)]
    schema = registry.params_model(plugin).model_json_schema()
    params = schema["properties"]
    if prefix := next((prefix for prefix, family in FAMILIES.items() if family == name), None):
        members = params["metric"].get("enum") or params["metric"]["examples"]
        return [_metric(prefix + member, plugin(metric=member)) for member in members]
    # A metric that has required params is built from their `examples`, in order to describe it.
    examples = {key: params[key].get("examples") for key in schema.get("required", ())}
    if not all(examples.values()):
        return [_summary(name, plugin)]
    return [_metric(name, plugin(**{key: values[0] for key, values in examples.items()}))]


def _metric(name: str, metric: Metric) -> Json:
    ranges = {key: _range(scale) for key, scale in (metric.keys or {name: metric.scale}).items()}
    return _summary(name, metric.function) | {
        "needs": metric.fields + metric.models,
        "keys": list(ranges),
        "range": next(iter(ranges.values())),
        "ranges": ranges,
    }


def _range(scale: Scale) -> str:
    if math.isfinite(scale.high):
        low = f"{scale.low:g} to" if math.isfinite(scale.low) else "up to"
        extent = f"{low} {scale.high:g}"
    else:
        extent = "any" if math.isinf(scale.low) else f"{scale.low:g} or more"
    return extent if scale.higher_is_better else f"{extent}, lower is better"
