"""A task that is ready to run, and the launcher that runs it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from harness.job.schema import Task
from harness.stages.generation import Generation
from harness.stages.retrieval import Retrieval
from harness.stages.scoring import Scorer
from harness.stages.store import SampleStore


@dataclass(kw_only=True)
class Plan:
    name: str
    task: Task
    type: str
    launcher: "Launcher"
    samples: SampleStore
    queries_hash: str
    scorers: list[Scorer]
    context_k: int | None
    retrieval: Retrieval | None = None
    generation: Generation | None = None
    pipelines: dict[str, str] = field(default_factory=dict)  # file name to text
    unmetered: list[str] = field(default_factory=list)

    @property
    def retrieves(self) -> bool:
        """Whether the passages come from the system under test, rather than from the dataset."""
        return bool(self.retrieval or (self.generation and self.generation.generator.retrieves))


class Launcher(ABC):
    """The order of a task's stages. A task's `type` names one."""

    generates = False

    @abstractmethod
    async def launch(self, plan: Plan) -> None:
        """Leave a score for each metric on each of `plan.samples`, which must be put back."""
