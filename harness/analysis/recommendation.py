"""Which variant to run: the cheapest one that is as good as the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from harness.analysis.cost import purpose_of, stage_amount, stages_of, times_run
from harness.analysis.decision import decide
from harness.analysis.fairness import are_scored_alike
from harness.analysis.pairing import Paired, Pairing
from harness.analysis.ranking import ranked_by
from harness.analysis.stored import Run
from harness.analysis.unjudged import Unjudged
from harness.analysis.verdict import number_format, signed_ends
from harness.core.figures import dollars
from harness.core.records import Json, Sample

# Only to weigh tokens without a price against those with one. No output shows it.
_USD_PER_TOKEN, _TOKENS_PER_WORD = 1e-6, 4 / 3
# A smaller saving is no reason to give up the best variant.
_WORTH_SAVING = 0.05


@dataclass(frozen=True)
class _Cost:
    """Of one query."""

    usd: float  # of the models that have a price
    other_tokens: float  # of those that have none
    context_words: float
    weight: float  # all three as one figure


def recommendation(runs: Sequence[Run[Sample]], rankings: Mapping[str, list[Json]]) -> Json:
    """The keys `recommended` and `recommendation` of `matrix.yml`: a variant's name, and a sentence."""
    for task, sheet in runs[0].sheets.items():
        metric = ranked_by(sheet).column.metric
        if not are_scored_alike([run.sheets[task] for run in runs], metric):
            sentence = f"No variant can be recommended: they differ in how {metric} is scored."
            return {"recommended": None, "recommendation": sentence}
    by_name = {run.name: run for run in runs}
    usable = [run.name for run in runs if all(gate["holds"] for gate in run.results["gates"])]
    for entries in rankings.values():
        ranked = [entry["variant"] for entry in entries if entry["ranks"]]
        usable = [name for name in usable if name in ranked]
    if not usable:
        sentence = (
            "No variant can be recommended: on some task, each is incomplete, fails a gate "
            "or was dropped from the race."
        )
        return {"recommended": None, "recommendation": sentence}
    bests = {
        task: by_name[next(entry["variant"] for entry in entries if entry["variant"] in usable)]
        for task, entries in rankings.items()
    }
    task, best = next(iter(bests.items()))
    good = [
        by_name[entry["variant"]]
        for entry in rankings[task]
        if entry["variant"] in usable
        and all(_is_as_good(by_name[entry["variant"]], bests[each], each) for each in bests)
    ]
    costs = {run.name: _cost(run) for run in [best, *good]}
    chosen = min(good or [best], key=lambda run: costs[run.name].weight)
    if good and costs[chosen.name].weight > (1 - _WORTH_SAVING) * costs[good[0].name].weight:
        chosen = good[0]
    rivals = [entry["variant"] for entry in rankings[task] if "dropped_after" not in entry]
    gated = " among the variants that are complete and hold their gates" * (
        len(rivals) > len(usable)
    )
    pair = _against(chosen, best, task)
    if chosen is best or not pair:
        column = ranked_by(best.sheets[task]).column
        score = best.sheets[task].figure(column)
        if len(good) > 1:
            others = [run.name for run in good if run is not best]
            rest = f"and {others[0]} may be as good but is not much cheaper"
            if others[1:]:
                rest = f"and {len(others)} others may be as good but are not much cheaper"
        else:
            rest = "and no other is as good" if good else "but no variant is as good on every task"
        figures = f"{score['value']:.4g} on {score['stats']['scored']:,} samples"
        reason = f"it has the best {column.label}{gated} ({figures}), {rest}"
    else:
        shown, saving = number_format(pair), _saving(costs[chosen.name], costs[best.name])
        margin = ranked_by(best.sheets[task]).margin
        is_same = decide(pair, margin=margin) == "same"
        relation = f"is within {margin:g} of" if is_same else "cannot be told from"
        reason = (
            f"its {pair.column.label} {relation} that of the best{gated}, {best.name} "
            f"({shown(pair.candidate)} against {shown(pair.baseline)}, "
            f"{signed_ends(pair) or 'no interval'}, {len(pair.rows):,} queries), and {saving}"
        )
    return {"recommended": chosen.name, "recommendation": f"Use {chosen.name}: {reason}."}


def unjudged_cautions(runs: Sequence[Run[Sample]], recommended: str | None) -> list[str]:
    """For each task, the first variant whose verdict against the recommended one labels could change."""
    cautions: dict[str, str] = {}
    for chosen in (run for run in runs if run.name == recommended):
        for run, task in product(runs, chosen.sheets):
            if run is chosen or task in cautions:
                continue
            pairing = Pairing(chosen.sheets[task], run.sheets[task])
            pair = pairing.test(ranked_by(run.sheets[task]).column)
            if caution := pair and Unjudged(pairing).caution(pair):
                cautions[task] = f"{run.name} as the candidate against {chosen.name}: {caution}"
    return list(cautions.values())


def _against(run: Run[Sample], best: Run[Sample], task: str) -> Paired | None:
    pairing = Pairing(best.sheets[task], run.sheets[task])
    return pairing.test(ranked_by(run.sheets[task]).column, as_rivals=True)


def _is_as_good(run: Run[Sample], best: Run[Sample], task: str) -> bool:
    """Uncorrected: with many variants, a correction would let a worse one pass for being cheap."""
    pair, margin = _against(run, best, task), ranked_by(best.sheets[task]).margin
    if not pair or (margin and abs(pair.difference.value) > margin):
        return False
    return decide(pair, margin=margin) != "worse"


def _cost(run: Run[Sample]) -> _Cost:
    usd = tokens = unread_words = 0.0
    sizes = {task: sheet.mean_context["words"] for task, sheet in run.sheets.items()}
    for task, sheet in run.sheets.items():
        stages = stages_of(run.results["usage"], task)
        is_read = False  # then the generator's tokens hold the context
        for stage in (stage for stage in stages if purpose_of(stage) == "running"):
            amount = stage_amount(stage)
            own_tokens, price = amount["tokens"], amount["cost_usd"]
            usd += (price or 0) / times_run(stage, sheet)
            tokens += own_tokens * (price is None) / times_run(stage, sheet)
            is_read |= stage["stage"] == "generation" and own_tokens > 0 and price != 0
        unread_words += 0 if is_read else sizes[task]
    weight = usd + (tokens + unread_words * _TOKENS_PER_WORD) * _USD_PER_TOKEN
    tasks = len(sizes)
    return _Cost(usd / tasks, tokens / tasks, sum(sizes.values()) / tasks, weight)


def _saving(own: _Cost, best: _Cost) -> str:
    if own.usd < best.usd and not own.other_tokens:
        return f"1,000 queries cost {dollars(own.usd * 1000)} against {dollars(best.usd * 1000)}"
    if own.context_words < best.context_words:
        return f"its context has {own.context_words:,.0f} words against {best.context_words:,.0f}"
    if own.other_tokens < best.other_tokens:
        return f"a query takes {own.other_tokens:,.0f} tokens against {best.other_tokens:,.0f}"
    if own.usd < best.usd:
        return f"its model has no price, while 1,000 queries of the best cost {dollars(best.usd * 1000)}"
    return "it is as good as the best on the other tasks too"
