from harness import Sample, Scale, Score, metric

_KEYS = {
    "p50": Scale(low=0, higher_is_better=False, total="p50"),
    "p95": Scale(low=0, higher_is_better=False, total="p95"),
}


@metric(needs=["latency_ms"], keys=_KEYS)
def latency_ms(sample: Sample) -> Score:
    """How long the system took to answer: the median and the 95th percentile.

    p50: How many milliseconds a typical answer took (the median).
    p95: How many milliseconds a slow answer took: 95% of the answers were quicker.
    """
    latency = sample.latency_ms or 0
    return Score(values=dict.fromkeys(_KEYS, latency), reason=f"answered in {latency:,.0f} ms")
