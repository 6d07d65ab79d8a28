"""Checks that the dataset and the pipeline supply the fields that are needed."""

from harness.job.file import JobFile
from harness.metrics import FIELDS
from harness.planning.plan import Plan
from harness.records import Dataset

_REMEDIES = {
    "passages": "; add a retriever",
    "contexts": "; add a retriever, with a dataset that has a corpus",
    "answer": "; add a generator to a task of type rag",
    "latency_ms": "; add a generator to a task of type rag",
}


def check_needs(file: JobFile, plan: Plan, dataset: Dataset) -> None:
    supplied = {name for name, has in FIELDS.items() if any(map(has, plan.samples))}
    if plan.retrieval:
        supplied |= {"passages", "contexts"}
        if plan.retrieval.corpus is None and plan.retrieval.retriever.precomputed:
            supplied.remove("contexts")
    needs = {("tasks", plan.name, "metrics", it.name): it.metric.fields for it in plan.scorers}
    if plan.generation:
        # A generator that is handed hits without text would answer from nothing.
        fields = [*plan.generation.generator.needs, *(["contexts"] if plan.retrieval else [])]
        _check(file, ("pipeline", "generator"), fields, supplied)
        supplied |= {"answer", "latency_ms", "usage"}
    for keys, fields in needs.items():
        _check(file, keys, fields, supplied)
        grades_retrieval = {"qrels", "evidence"} & {*fields} and {"passages", "contexts"} & {
            *fields
        }
        if grades_retrieval and dataset.gold_passages and not plan.retrieval:
            raise file.error(
                keys, "needs a retriever: the dataset's passages are the labelled ones"
            )


def _check(file: JobFile, keys: tuple[str, ...], fields: list[str], supplied: set[str]) -> None:
    for name in fields:
        if name not in supplied:
            raise file.error(keys, f"needs `{name}`, which no sample has{_REMEDIES.get(name, '')}")
