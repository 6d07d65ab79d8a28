"""How the summary of a sweep opens: its variants, side by side."""

from harness.core.display import Block, Table
from harness.core.figures import dollars, figure, interval
from harness.core.records import Json

COST_LEGEND = "Costs are those with an empty cache, in tokens where a model has no price."


def ranking_blocks(matrix: Json) -> list[Block]:
    """`matrix` is what matrix.yml holds."""
    tables = [_ranking(task, entries) for task, entries in matrix["ranking"].items()]
    return [*tables, *_contexts(matrix["contexts"])]


def _ranking(task: str, entries: list[Json]) -> str:
    rows = [
        [
            entry["variant"] + variant_state(entry),
            ("* " if entry["as_good_as_best"] else "") + figure(entry["value"]),
            interval(entry["ci95"]),
            f"{entry['scored']:,}",
            *cost_cells(entry).values(),
        ]
        for entry in entries
    ]
    headers = [task, entries[0]["score"], "95% interval", "scored", *cost_cells(entries[0])]
    legend = "* cannot be told from the best." + f" {COST_LEGEND}" * any(map(cost_text, entries))
    return f"{Table(headers, rows).without_empty_columns()}\n{legend}"


def cost_cells(entry: Json) -> dict[str, str]:
    """By their headings, a variant's time and costs. A cell is empty if nothing was called."""
    latency = entry["latency_ms"]
    return {
        "latency ms": "" if (latency or 0) < 0.5 else f"{latency:,.0f}",
        "to run 1,000 queries": cost_text(entry["running_1000"]),
        "to index": cost_text(entry["indexing"]),
        "to judge": cost_text(entry["judging"]),
    }


def cost_text(amount: Json) -> str:
    if amount["cost_usd"] is None:
        return f"{amount['tokens']:,} tokens" if amount["tokens"] else "unknown"
    return dollars(amount["cost_usd"]) if amount["cost_usd"] or amount["tokens"] else ""


def variant_state(entry: Json) -> str:
    if "dropped_after" in entry:
        return f" (dropped after {entry['dropped_after']:,} queries)"
    return "" if entry["complete"] else " (incomplete)"


def _contexts(contexts: list[Json]) -> list[Block]:
    """If any variant chunks. One may lead merely because it shows more text."""
    several_tasks, rows = len({context["task"] for context in contexts}) > 1, []
    for context in contexts:
        name = context["variant"] + f": {context['task']}" * several_tasks
        sizes = [f"{context['chunks']:g}", f"{context['words']:,.0f}"]
        rows.append([name, str(context["top_k"] or "-"), *sizes])
    legend = (
        "pipeline.context_k limits the chunks in a context. top_k counts documents, not chunks."
    )
    return (
        [f"{Table(['mean context', 'top_k', 'chunks', 'words'], rows)}\n{legend}"] if rows else []
    )
