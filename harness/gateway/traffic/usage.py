"""Counts calls, tokens, time and money: what was spent now, and what the run takes uncached."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harness.core.records import Json
from harness.gateway.traffic.cache import TOKEN_PARTS, Entry
from harness.job.schema import Price


def estimated_tokens(text: str) -> int:
    """About four bytes a token, which holds across scripts better than four characters."""
    return math.ceil(len(text.encode()) / 4)


@dataclass
class Amount:
    calls: float = 0
    prompt_tokens: float = 0
    completion_tokens: float = 0
    # Parts of the prompt tokens, which the provider read from its own cache or wrote to it.
    cache_read_tokens: float = 0
    cache_write_tokens: float = 0
    reasoning_tokens: float = 0  # part of the completion tokens

    def add(self, other: "Amount | Entry") -> None:
        self.calls += other.calls
        self.prompt_tokens += other.prompt_tokens
        self.completion_tokens += other.completion_tokens
        self.cache_read_tokens += other.cache_read_tokens
        self.cache_write_tokens += other.cache_write_tokens
        self.reasoning_tokens += other.reasoning_tokens

    def usd(self, price: Price | None) -> float | None:
        if price is None:
            return None if self.calls else 0.0
        per_million = self.prompt_tokens * price.input + self.completion_tokens * price.output
        if price.cache_read is not None:
            per_million += self.cache_read_tokens * (price.cache_read - price.input)
        if price.cache_write is not None:
            per_million += self.cache_write_tokens * (price.cache_write - price.input)
        return per_million / 1e6 + self.calls * price.call


def reported_amount(usage: Json) -> Amount:
    """One call, from the `usage` of a reply in any provider's shape."""

    def first(*paths: str) -> int:
        for path in paths:
            group, _, name = path.rpartition(".")
            counts = usage.get(group) if group else usage
            if isinstance(counts, dict) and (count := int(counts.get(name) or 0)):
                return count
        return 0

    read = first(
        "prompt_tokens_details.cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens"
    )
    written = first("prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
    # Anthropic counts the cached parts beside `input_tokens`; the others, inside `prompt_tokens`.
    prompt = first("prompt_tokens") or first("input_tokens") + read + written
    completion = first("completion_tokens", "output_tokens")
    rest = max(first("total_tokens") - prompt - completion, 0)
    if not prompt:  # rerankers give only a total
        return Amount(1, rest, completion)
    reasoning = first(
        "completion_tokens_details.reasoning_tokens", "output_tokens_details.thinking_tokens"
    )
    # Reasoning is billed as output. Gemini and xAI count it beside the completion tokens.
    beside = rest or (reasoning if reasoning > completion else 0)
    read = min(read, prompt)
    written = min(written, prompt - read)
    return Amount(1, prompt, completion + beside, read, written, reasoning or beside)


@dataclass
class Meter:
    """The usage of one model in one stage of one task."""

    task: str
    stage: str
    model: str
    price: Price | None
    price_source: str | None
    spent: Amount = field(default_factory=Amount)
    batched: Amount = field(default_factory=Amount)  # the part of `spent` that went in batches
    uncached: Amount = field(default_factory=Amount)
    shared: Amount = field(default_factory=Amount)  # needed too, but in another task's `uncached`
    cache_hits: int = 0
    retries: int = 0
    tokens_estimated: bool = False
    can_batch: bool = False
    _replies: int = 0
    _latencies: dict[float, float] = field(default_factory=dict)  # calls, by tenth of a millisecond
    _first: float = math.inf
    _last: float = -math.inf

    @property
    def batch_price(self) -> Price | None:
        if not (price := self.price):
            return None
        parts = price.model_dump(exclude={"batch"}, exclude_none=True)
        return Price(**{name: part * price.batch for name, part in parts.items()})

    def paid(self, amount: Amount, seconds: float, batched: bool = False) -> None:
        """A server answered, whether or not the reply was of use."""
        self.spent.add(amount)
        if batched:
            self.batched.add(amount)
        self._last = time.monotonic()
        self._first = min(self._first, self._last - seconds)

    def used(self, entries: Iterable[Entry], cached: bool) -> None:
        """Count replies that the run needs, whether cached or new. Each must be given only once."""
        for entry in entries:
            self.uncached.add(entry)
            self.cache_hits += cached
            self._replies += 1
            if entry.latency_ms is not None:
                latency = round(entry.latency_ms, 1)
                self._latencies[latency] = self._latencies.get(latency, 0) + entry.calls

    def batch_saving(self, amount: Amount) -> float:
        """The dollars that this amount costs less in a batch."""
        return (amount.usd(self.price) or 0) * (1 - self.price.batch) if self.price else 0

    def as_cached(self) -> "Meter":
        """The usage of another run that reused these replies, and so paid nothing."""
        return replace(self, spent=Amount(), cache_hits=self._replies, retries=0, _last=-math.inf)

    def record(self) -> dict[str, Any]:
        latency = None
        if self._latencies:
            times, calls = list(self._latencies), list(self._latencies.values())
            p50, p95 = np.percentile(times, (50, 95), weights=calls, method="inverted_cdf")
            latency = {"p50": round(float(p50), 1), "p95": round(float(p95), 1)}
        return {
            "task": self.task,
            "stage": self.stage,
            "model": self.model,
            **_totals([self]),
            **({"shared": _summed([self], [self.shared])} if self.shared.calls else {}),
            "duration_s": round(max(self._last - self._first, 0.0), 2),
            "latency_ms": latency,
            "tokens_estimated": self.tokens_estimated,
            "price_source": self.price_source,
        }


def usage_record(meters: Sequence[Meter], unmetered: Sequence[str]) -> dict[str, Any]:
    """The `usage` of `results.yml`."""
    total = _totals(meters)
    if unmetered:
        total["estimated_cost_usd"] = total["uncached"]["estimated_cost_usd"] = None
    stages = [
        meter.record()
        for meter in meters
        if meter.uncached.calls or meter.shared.calls or meter.spent.calls or meter.retries
    ]
    return {"total": total, "stages": stages, "unmetered": list(unmetered)}


def with_earlier_stages(usage: Json, earlier: Json) -> Json:
    """The `usage` of scoring a finished run. Its answers cost nothing now, but count as uncached."""
    unspent = {key: 0 for key in _totals([]) if key != "uncached"} | {"duration_s": 0.0}
    stages: list[Json] = [
        {key: value for key, value in stage.items() if key not in (*TOKEN_PARTS, "batch_calls")}
        | unspent
        for stage in earlier["stages"]
        if stage["stage"] not in ("judge", "scoring")
    ]
    amounts = [part["uncached"] for part in (*stages, usage["total"])]
    columns = {
        key: [amount.get(key, 0) for amount in amounts] for amount in amounts for key in amount
    }
    uncached = {
        key: None if None in parts else round(sum(parts), 8) for key, parts in columns.items()
    }
    if earlier["unmetered"]:
        uncached["estimated_cost_usd"] = None
    return usage | {
        "total": usage["total"] | {"uncached": uncached},
        "stages": stages + usage["stages"],
        "unmetered": earlier["unmetered"],
    }


def _summed(meters: Sequence[Meter], amounts: Sequence[Amount], saved: float = 0) -> Json:
    costs = [amount.usd(meter.price) for amount, meter in zip(amounts, meters, strict=True)]
    known_cost = math.fsum(filter(None, costs)) - saved
    parts = {name: sum(getattr(amount, name) for amount in amounts) for name in TOKEN_PARTS}
    return {
        "calls": math.ceil(round(sum(amount.calls for amount in amounts), 3)),
        "prompt_tokens": round(sum(amount.prompt_tokens for amount in amounts)),
        "completion_tokens": round(sum(amount.completion_tokens for amount in amounts)),
        **{name: round(tokens) for name, tokens in parts.items() if tokens},
        "estimated_cost_usd": None if None in costs else round(known_cost, 8),
    }


def _totals(meters: Sequence[Meter]) -> dict[str, Any]:
    saved = sum(meter.batch_saving(meter.batched) for meter in meters)
    batch_calls = round(sum(meter.batched.calls for meter in meters))
    return {
        **_summed(meters, [meter.spent for meter in meters], saved),
        **({"batch_calls": batch_calls} if batch_calls else {}),
        "cache_hits": sum(meter.cache_hits for meter in meters),
        "retries": sum(meter.retries for meter in meters),
        "uncached": _summed(meters, [meter.uncached for meter in meters]),
    }
