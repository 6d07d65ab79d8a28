"""Evaluate RAG systems and retrievers.

The names in `__all__` are the public API, for callers and for plugins. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api import Figure, Results, evaluate, evaluate_async, run_eval
    from harness.console import note
    from harness.documents import read_documents
    from harness.errors import CallError, JobError
    from harness.gateway.chat import ChatModel
    from harness.gateway.embedder import Embedder
    from harness.gateway.reranker import Reranker
    from harness.gateway.services import Limits, Service, Services
    from harness.metrics import Metric, Scale, metric
    from harness.protocols import DatasetSetup, Generator, GeneratorSetup, Retriever, RetrieverSetup
    from harness.records import Dataset, Document, Passage, Reply, Response, Sample, Score
    from harness.tables import Row
    from harness.user_code import load_object

__all__ = [
    "CallError", "ChatModel", "Dataset", "DatasetSetup", "Document", "Embedder", "Figure",
    "Generator", "GeneratorSetup", "JobError", "Limits", "Metric", "Passage", "Reply", "Reranker",
    "Response", "Results", "Retriever", "RetrieverSetup", "Row", "Sample", "Scale", "Score",
    "Service", "Services", "evaluate", "evaluate_async", "load_object", "metric", "note",
    "read_documents", "run_eval",
]  # fmt: skip

# Lightest first. Importing on first use keeps `harness --help` quick.
_HOMES = (
    "errors", "user_code", "records", "metrics", "console", "tables", "documents", "protocols",
    "gateway.services", "api",
)  # fmt: skip


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"harness.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'harness' has no attribute '{name}'")
