"""The settings in which two runs differ: all of them, and those that could explain a difference."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from harness.core.records import Json
from harness.job.forms import TREC_MEASURES, gather

Changes = dict[str, tuple[Any, Any]]  # by dotted key, the baseline's value and the candidate's

CONTENTS = " (the file's contents)"
# These change how a model is reached, and not what it says.
_PLUMBING = re.compile(
    r"(api_key\w*|max_workers|max_retries|request_timeout|_per_minute|\.cache)$|extra_headers"
)
# Said alone, these names would not tell which part of the pipeline they belong to.
_VAGUE = ("type", "size", "overlap", "model_id", "url", "path", "version")
_WRAPPERS = ("pipeline", "params", "api_endpoint")
_SHORT_VALUE = re.compile(r"(?!.*//)[\w./:+-]{1,40}")
_MOST_NAMED = 2


def changed_settings(baseline: Json, candidate: Json) -> Changes:
    """Of two `results.yml`. A value is None where a run has none."""
    old, new = _settings(baseline), _settings(candidate)
    # Only where both runs have a hash: release 0.1.0 stored none.
    for key, content_hash in baseline.get("inputs", {}).items():
        if key in candidate.get("inputs", {}):
            old[key + CONTENTS], new[key + CONTENTS] = content_hash, candidate["inputs"][key]
    return {key: (old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}


def what_changed(baseline: Json, candidate: Json, metric_type: str | None) -> str:
    """A clause such as "top_k changed from 3 to 10". Empty if nothing that bears on the metric did."""
    settings = _settings(candidate)
    has_retriever = any(key.startswith("pipeline.retriever.") for key in settings)
    own: tuple[str, ...] = ("pipeline.", "target.")
    if metric_type == TREC_MEASURES:  # without a retriever, a connector finds the passages
        own = ("pipeline.retriever.",) if has_retriever else ("pipeline.generator.", "target.")
    changes = {
        key: values
        for key, values in changed_settings(baseline, candidate).items()
        if key.startswith(own) and not _PLUMBING.search(key)
    }
    keys = worth_naming(changes)
    if len(keys) > _MOST_NAMED:
        return f"{_name(keys[0])} and {len(keys) - 1} other settings changed"
    return " and ".join(_described(key, *changes[key], settings) for key in keys)


def worth_naming(keys: Collection[str]) -> list[str]:
    """Of changed settings. If another file is named, it goes without saying that its contents differ."""
    return [
        key for key in keys if not (key.endswith(CONTENTS) and key.removesuffix(CONTENTS) in keys)
    ]


def _described(key: str, old: object, new: object, settings: Json) -> str:
    if key.endswith(CONTENTS):
        return f"the file of {_name(key)} was edited"
    name, unit = _name(key), ""
    if name == "chunking.size":
        kind = settings.get(key.removesuffix("size") + "type", "words")
        name, unit = "chunking", f" {kind if kind in ('tokens', 'sentences') else 'words'}"
    if new is None:
        return f"{name} was removed"
    before, after = (
        str(value).lower() if isinstance(value, bool) else value for value in (old, new)
    )
    if not _SHORT_VALUE.fullmatch(str(after)):
        return f"{name} changed"
    origin = f" from {before}" if old is not None and _SHORT_VALUE.fullmatch(str(before)) else ""
    return f"{name} changed{origin} to {after}{unit}"


def _name(key: str) -> str:
    parts = key.removesuffix(CONTENTS).split(".")
    parts = [part for part in parts[:-1] if part not in _WRAPPERS] + parts[-1:]
    return ".".join(parts[-2:] if parts[-1] in _VAGUE else parts[-1:])


def _settings(results: Json) -> Json:
    job = gather({key: results[key] for key in ("config", "target")})
    job |= {key: results[key] for key in ("git_hash", "versions")}
    job.pop("output_dir", None)  # a run from `evaluate` has none
    return dict(_flattened(job, ""))


def _flattened(section: Json, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
