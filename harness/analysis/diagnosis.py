"""Names the stage at which a sample went wrong, from its labels and the scores that it has."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import regex

from harness.analysis.migration import stored_role
from harness.analysis.sheet import Column, Sheet
from harness.core.metrics import Finding, Role
from harness.core.records import ABSENT_QUOTES, HAS_EVIDENCE, RANK, Json, Sample, context_depth
from harness.core.text import UNSPACED, without_punctuation

CAUSES = {
    "not_retrieved": "the evidence was not retrieved",
    "ranked_too_low": "the evidence was retrieved, but ranked below the context",
    "cut_by_chunking": "the evidence is in the context, but the chunking cut it apart",
    "wrong_answer": "the generator saw the evidence, but answered wrongly or refused",
    "unsupported_claims": "the answer makes unsupported claims",
    "answered_unanswerable": "it answered an unanswerable question",
    "unknown": "unknown",
    "fine": "fine",
}
# In words. A longer reference can be reworded, so an answer that lacks it may still be right.
_MAX_LITERAL_WORDS = 12
_WORD = regex.compile(
    rf"(?:[<>!]=?)?-?\d+(?:[.,/:^]-?\d+)+|(?:[<>!]=?-?|-)\d+|[{UNSPACED}]|[^\W{UNSPACED}]+"
)
_CITATION = regex.compile(r"\[[\d,;\s–-]+\]")


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    reason: str
    needs: str | None = None  # for an unknown cause, the metric or the data that would decide it


@dataclass(frozen=True)
class _Check:
    holds: bool
    reason: str


def diagnosis_record(diagnoses: Sequence[Diagnosis]) -> Json:
    """What `results.yml` has under `diagnosis.<task>`."""
    counts = Counter(diagnosis.cause for diagnosis in diagnoses)
    needs = Counter(diagnosis.needs for diagnosis in diagnoses if diagnosis.needs)
    listed = [cause for cause in CAUSES if counts[cause] or cause != "cut_by_chunking"]
    return {
        "counts": {cause: counts[cause] for cause in listed},
        "needs": dict(sorted(needs.items(), key=lambda need: (-need[1], need[0]))),
    }


def advice(needs: Mapping[str, int], unknown: int) -> str:
    """What would explain the samples of unknown cause. `needs` counts those that each would."""
    data = {"passages": "the retrieved passages", "qrels": "relevance labels"}
    wanted = " and ".join(data.get(name, f"the metric {name}") for name in needs)
    which = "these" if sum(needs.values()) == unknown else f"{sum(needs.values()):,} of these"
    return wanted and f"to diagnose {which}, add {wanted}"


def diagnose(sheet: Sheet[Sample]) -> list[Diagnosis]:
    return list(map(_Diagnoser(sheet).diagnose, sheet.rows))


class _Diagnoser:
    def __init__(self, sheet: Sheet[Sample]) -> None:
        self._context_k, metrics = sheet.record["context_k"], sheet.record["metrics"]
        self._types = {metric["type"] for metric in metrics.values()}
        # Of two metrics with the same type and key, only the first is read.
        sources: dict[tuple[str, str], tuple[Role, Column]] = {}
        for column in sheet.columns:
            role = stored_role(metrics[column.metric])
            if role and role.key == column.key:
                sources.setdefault((metrics[column.metric]["type"], column.key), (role, column))
        self._sources = sorted(sources.values(), key=lambda source: source[0].order)

    def diagnose(self, sample: Sample) -> Diagnosis:
        if sample.error:
            return Diagnosis("unknown", sample.error)
        answered = self._answered(sample)
        if sample.answerable is False:
            return self._unanswerable(sample, answered)
        seen, supported = self._evidence_seen(sample), self._check(sample, "supported")
        correct = answered if answered and not answered.holds else self._correct(sample)
        # Labels seldom name every useful passage, so a right and sourced answer overrules them.
        sourced = supported.holds if supported else self._relevant_in_context(sample)
        proven = correct and correct.holds and sourced
        if seen and not seen.holds and not proven:
            return self._chunking_fault(sample) or self._retrieval_fault(sample, seen)
        if seen and correct and not correct.holds:
            return self._chunking_fault(sample) or Diagnosis("wrong_answer", correct.reason)
        if supported and not supported.holds:
            return Diagnosis("unsupported_claims", supported.reason)
        if correct and correct.holds:
            unchecked = "" if supported else "; add faithfulness to check its claims too"
            return Diagnosis("fine", correct.reason + unchecked)
        if sample.answer is None and seen:
            return Diagnosis("fine", seen.reason)
        if sample.answer is not None and not correct:
            needs = "answer_correctness" if sample.references else "nuggets"
            return self._unknown(sample, "whether the answer is right", needs)
        if self._misses_only_absent_quotes(sample):
            return Diagnosis("unknown", "no document of the corpus holds the missing quote")
        needs = "context_recall" if sample.references else "umbrela"
        needs = "evidence_recall" if sample.evidence else needs
        return self._unknown(sample, "whether the context held the evidence", needs)

    def _unanswerable(self, sample: Sample, answered: _Check | None) -> Diagnosis:
        if sample.answer is None:
            return Diagnosis("fine", "the question is unanswerable, so there is nothing to find")
        if not answered:
            question = "whether it refused this unanswerable question"
            return self._unknown(sample, question, "answered")
        return Diagnosis("answered_unanswerable" if answered.holds else "fine", answered.reason)

    def _unknown(self, sample: Sample, question: str, needs: str) -> Diagnosis:
        if sample.passages is None and needs not in ("answered", "answer_correctness"):
            return Diagnosis("unknown", f"it takes the passages to find out {question}", "passages")
        if needs in self._types:
            return Diagnosis("unknown", f"{needs} gave no score, so it is unknown {question}")
        return Diagnosis("unknown", f"add {needs} to find out {question}", needs)

    def _answered(self, sample: Sample) -> _Check | None:
        if sample.answer is not None and not sample.answer.strip():
            return _Check(False, "the answer is empty")
        if found := self._check(sample, "answered"):
            return _Check(found.holds, "it answered" if found.holds else "it refused to answer")
        return None

    def _correct(self, sample: Sample) -> _Check | None:
        if judged := self._check(sample, "correct"):
            return judged
        if (matched := self._check(sample, "word_match")) is None or matched.holds:
            return matched or self._check(sample, "facts_covered")
        references = [words for text in sample.references if (words := _words(text))]
        answer = _words(_CITATION.sub(" ", sample.answer or ""))
        if any(_contains(answer, reference) for reference in references):
            return _Check(True, "the answer holds a reference, word for word")
        if references and min(map(len, references)) <= _MAX_LITERAL_WORDS:
            return _Check(False, f"the answer holds no reference, and {matched.reason}")
        return self._check(sample, "facts_covered")

    def _evidence_seen(self, sample: Sample) -> _Check | None:
        if sample.passages is None:
            return None
        if missed := self._missed_hop(sample):
            return _Check(False, missed.reason)
        excused = self._misses_only_absent_quotes(sample)
        if not sample.passages:
            is_scored = any(score.values for score in sample.scores.values())
            is_wanted = sample.qrels or (not excused and (sample.evidence or is_scored))
            return _Check(False, "nothing was retrieved") if is_wanted else None
        if not excused and (quoted := self._check(sample, "quotes_found")):
            return quoted
        if not any(grade > 0 for grade in sample.qrels.values()):
            return self._check(sample, "evidence_found")
        if not (rank := self._relevant_in_context(sample)):
            return _Check(False, "no document of the highest grade is in the context")
        hit = sample.passages[rank - 1]
        if hit.id != hit.doc_id and sample.answer is not None:
            return self._check(sample, "evidence_found")  # the chunk may lack the evidence
        relevant = {id for id, grade in sample.qrels.items() if grade > 0}
        found = relevant & {passage.doc_id for passage in sample.passages[: self._depth(sample)]}
        return _Check(True, f"relevant documents in the context: {len(found)} of {len(relevant)}")

    def _misses_only_absent_quotes(self, sample: Sample) -> bool:
        absent = sample.metadata.get(ABSENT_QUOTES)
        if not isinstance(absent, list):
            return False
        metrics = (
            column.metric for role, column in self._sources if role.finding == "quotes_found"
        )
        missing = [
            quote for name in metrics for quote in sample.scores[name].details.get("missing", ())
        ]
        return bool(missing) and all(quote in absent for quote in missing)

    def _relevant_in_context(self, sample: Sample) -> int | None:
        return _first_relevant(sample, range(self._depth(sample)))

    def _chunking_fault(self, sample: Sample) -> Diagnosis | None:
        """Only if all the evidence is in the context: else the retrieval failed first."""
        for role, column in self._sources:
            details = sample.scores[column.metric].details if role.finding == "quotes_found" else {}
            cut = details.get("cut")
            if cut and all(quote in cut for quote in details.get("missing", ())):
                remedy = "larger chunks or more overlap would keep it whole"
                return Diagnosis("cut_by_chunking", f"a chunk ends inside a quote; {remedy}")
        return None

    def _missed_hop(self, sample: Sample) -> Diagnosis | None:
        """Only the first, since a later hop is searched for with what the earlier ones found."""
        for number, hop in enumerate(sample.hops or (), 1):
            context = {hit.doc_id for hit in (sample.passages or [])[: self._depth(sample)]}
            which = f"hop {number} of {len(sample.hops or ())} is the first missed"
            if lost := sorted({*hop} - {*sample.found}):
                return Diagnosis("not_retrieved", f"{which}: no search found '{lost[0]}'")
            if lost := sorted({*hop} - context):
                where = "was found, but is not in the context"
                return Diagnosis("ranked_too_low", f"{which}: '{lost[0]}' {where}")
        return None

    def _retrieval_fault(self, sample: Sample, seen: _Check) -> Diagnosis:
        if missed := self._missed_hop(sample):
            return missed
        depth, count = self._depth(sample), len(sample.passages or ())
        # Unlike the labels, these tell the chunk with the evidence from its document's other chunks.
        holders = [
            own.metadata for own in sample.missed_passages or () if own.metadata.get(HAS_EVIDENCE)
        ]
        if holders and all(ranks := [own.get(RANK) or 0 for own in holders]):
            found = f"its passage is at rank {max(ranks)}; the context ends at {depth}"
            return Diagnosis("ranked_too_low", found)
        if holders:
            return Diagnosis("not_retrieved", seen.reason)
        if rank := _first_relevant(sample, range(depth, count)):
            found = f"a relevant document has a passage at rank {rank}"
            return Diagnosis("ranked_too_low", f"{found}; the context ends at {depth}")
        if sample.qrels or count <= depth:
            return Diagnosis("not_retrieved", seen.reason)
        hint = f"add qrels to find out whether it is among the {count - depth} lower hits"
        return Diagnosis("unknown", f"{seen.reason}; {hint}", "qrels")

    def _depth(self, sample: Sample) -> int:
        return context_depth(sample, self._context_k)

    def _check(self, sample: Sample, finding: Finding) -> _Check | None:
        """The answer of the first metric that has this role and a score."""
        for role, column in self._sources:
            if role.finding == finding and column.key in sample.scores[column.metric].values:
                values = sample.scores[column.metric].values
                value, higher = values[column.key], column.scale.higher_is_better
                holds = value >= role.cutoff if higher else value <= role.cutoff
                # The job's `threshold` replaces the cutoff, but cannot make a refusal an answer.
                if "pass" in values and finding != "answered":
                    holds = bool(values["pass"])
                return _Check(holds, f"{column.label} is {value:.2f}")
        return None


def _first_relevant(sample: Sample, positions: range) -> int | None:
    """The rank of the first document that has the query's highest grade."""
    passages, best = sample.passages or [], max([1, *sample.qrels.values()])
    ranks = (index + 1 for index in positions if sample.qrels.get(passages[index].doc_id) == best)
    return next(ranks, None)


def _contains(answer: list[str], reference: list[str]) -> bool:
    # Only an opening yes or no is the answer: "there is no record of it" does not say no.
    if reference in (["yes"], ["no"]):
        return answer[:1] == reference
    return f" {' '.join(reference)} " in f" {' '.join(answer)} "


def _words(text: str) -> list[str]:
    words: list[str] = _WORD.findall(without_punctuation(text, " "))
    return [word for word in words if word not in ("a", "an", "the")]
