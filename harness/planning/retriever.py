"""Sets up a task's retriever, and reads its corpus."""

from contextlib import ExitStack, closing
from functools import cache

from harness import registry
from harness.errors import JobError
from harness.gateway.embedder import Embedder
from harness.gateway.models import Gateway
from harness.job.file import JobFile
from harness.job.schema import RetrieverPipeline
from harness.planning.plan import Plan
from harness.protocols import Retriever, RetrieverSetup
from harness.records import Dataset
from harness.stages.corpus import Corpus
from harness.stages.retrieval import Retrieval, StandIn, warn_of_missing_documents

_KEYS = ("pipeline", "retriever", "pipeline")
_LEAST_TOP_K = _RETRIEVER_CONTEXT_K = 10


def plan_retrieval(
    file: JobFile,
    plan: Plan,
    config: RetrieverPipeline,
    dataset: Dataset,
    gateway: Gateway,
    cleanup: ExitStack,
) -> None:
    top_k = _top_k(file, plan, config)
    ignore_identical_ids = plan.task.dataset.ignore_identical_ids
    if ignore_identical_ids is None:
        ignore_identical_ids = dataset.ignore_identical_ids
    reranker = None
    if config.reranker_model:
        with file.at(*_KEYS, "reranker_model"):
            reranker = gateway.reranker(config.reranker_model.api_endpoint, plan.name, "reranking")
    setup = RetrieverSetup(
        samples=plan.samples,
        depth=config.rerank_depth or top_k,
        depth_varies=bool(config.chunking) or ignore_identical_ids,
        embedders=cache(lambda: _embedders(file, plan, config, gateway)),
        reranker=reranker,
        dry_run=gateway.traffic.dry_run,
        save=plan.pipelines.__setitem__,
    )
    with file.at(*_KEYS):
        plugin = registry.load("retrievers", config.type)
        retriever: Retriever = plugin(setup, **file.params(plugin, config.params, _KEYS))
    cleanup.callback(retriever.close)

    corpus = None
    with file.at("tasks", plan.name, "dataset"):
        if dataset.corpus is not None:
            corpus = cleanup.enter_context(closing(Corpus(dataset.corpus, config.chunking)))
            warn_of_missing_documents(plan.samples, corpus)
        elif retriever.needs_corpus or config.chunking or (reranker and retriever.precomputed):
            raise JobError(
                "has no corpus, and this job's retrieval needs the text of the documents"
            )
        if (retriever.needs_corpus or reranker) and (
            blank := next((sample for sample in plan.samples if not sample.query.strip()), None)
        ):
            raise JobError(f"{blank.place}: the query is empty, so it cannot be searched for")

    keeps_all = retriever.precomputed and config.top_k is None
    plan.context_k = plan.context_k or (top_k if plan.launcher.generates else _RETRIEVER_CONTEXT_K)
    reranks = retriever.reranks
    if not retriever.metered:
        plan.unmetered.append(f"{plan.name}: retrieval")
        retriever = StandIn() if setup.dry_run else retriever
    plan.retrieval = Retrieval(
        retriever=retriever,
        corpus=corpus,
        reranker=None if reranks else reranker,
        top_k=None if keeps_all else top_k,
        depth=config.rerank_depth if keeps_all else setup.depth,
        context_k=plan.context_k,
        ignore_identical_ids=ignore_identical_ids,
    )


def _top_k(file: JobFile, plan: Plan, config: RetrieverPipeline) -> int:
    deepest = max(plan.scorers, key=lambda scorer: scorer.metric.depth or 0)
    depth = deepest.metric.depth or 0
    if config.top_k and depth > config.top_k:
        raise file.error(
            (*_KEYS, "top_k"),
            f"is {config.top_k}, but {deepest.name} reads {depth} ranks; raise top_k or leave it out",
        )
    top_k = config.top_k or max(depth, plan.context_k or 0, _LEAST_TOP_K)
    if config.rerank_depth and not config.reranker_model:
        raise file.error((*_KEYS, "rerank_depth"), "needs a reranker_model")
    if config.rerank_depth and config.rerank_depth < top_k:
        raise file.error((*_KEYS, "rerank_depth"), f"must be at least top_k, which is {top_k}")
    return top_k


def _embedders(
    file: JobFile, plan: Plan, config: RetrieverPipeline, gateway: Gateway
) -> tuple[Embedder, Embedder] | None:
    """For the index and for the queries. A job that names one model uses it for both."""

    def embedder(stage: str, *preferred: str) -> Embedder | None:
        for key in preferred:
            if model := getattr(config, key):
                with file.at(*_KEYS, key):
                    return gateway.embedder(model.api_endpoint, plan.name, stage)
        return None

    for_index = embedder("indexing", "index_embedding_model", "query_embedding_model")
    for_queries = embedder("search", "query_embedding_model", "index_embedding_model")
    return (for_index, for_queries) if for_index and for_queries else None
