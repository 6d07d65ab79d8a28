"""The order of the stages, for each type of task."""

from harness.launchers.rag import RagEvalLauncher
from harness.launchers.retriever import RetrieverEvalLauncher

__all__ = ["RagEvalLauncher", "RetrieverEvalLauncher"]
