"""Makes the models that a job names, and counts what they use."""

from collections.abc import Callable
from pathlib import Path

from harness.errors import JobError
from harness.gateway.chat import ChatModel
from harness.gateway.connection import Connection
from harness.gateway.embedder import Embedder, RemoteEmbedder
from harness.gateway.limits import Slots
from harness.gateway.local import LocalEmbedder
from harness.gateway.onnx_model import OnnxModel
from harness.gateway.parameters import Parameters
from harness.gateway.prices import list_price
from harness.gateway.providers import Kind, locate
from harness.gateway.reranker import Reranker
from harness.gateway.traffic import Traffic
from harness.gateway.usage import Meter
from harness.job.schema import Endpoint, Job, Price


class Gateway:
    """`task` and `stage` say where a model's usage is counted. A stage has one `max_workers`."""

    def __init__(self, job: Job, traffic: Traffic, find: Callable[[str], Path]) -> None:
        self.traffic = traffic
        self.meters: list[Meter] = []
        self._job, self._find = job, find
        self._ceilings: dict[tuple[str, str], Slots] = {}
        self._parameters: dict[tuple[str, str], Parameters] = {}
        self._local_models: dict[str, OnnxModel] = {}

    def chat(
        self, endpoint: Endpoint, task: str, stage: str, cache_scope: object = None
    ) -> ChatModel:
        return ChatModel(self._connect(endpoint, "chat", task, stage), cache_scope)

    def reranker(self, endpoint: Endpoint, task: str, stage: str) -> Reranker:
        return Reranker(self._connect(endpoint, "rerank", task, stage))

    def embedder(self, endpoint: Endpoint, task: str, stage: str) -> Embedder:
        if endpoint.format != "local":
            return RemoteEmbedder(self._connect(endpoint, "embed", task, stage))
        settings = endpoint.model_dump_json()
        if settings not in self._local_models:
            self._local_models[settings] = OnnxModel(endpoint, self._find(endpoint.model_id))
        self.meters.append(Meter(task, stage, endpoint.model_id, Price(), "local"))
        return LocalEmbedder(endpoint, self._local_models[settings], self.traffic, self.meters[-1])

    def _connect(self, endpoint: Endpoint, kind: Kind, task: str, stage: str) -> Connection:
        address = locate(endpoint, kind, self._job.target.api_endpoint)
        model = endpoint.model_id
        if model in self._job.prices:
            meter = Meter(task, stage, model, self._job.prices[model], "job")
        elif listed := list_price(model, repr(address)):
            meter = Meter(task, stage, model, listed[0], f"genai-prices ({listed[1]})")
        elif self._job.budget.usd is not None:
            raise JobError(
                f"budget.usd needs the price of {model}, which is unknown; add it to `prices`"
            )
        else:
            meter = Meter(task, stage, model, None, None)
        self.meters.append(meter)
        ceiling = self._ceilings.setdefault((task, stage), Slots(endpoint.max_workers))
        required = ("max_tokens",) if address.format == "anthropic" else ()
        parameters = self._parameters.setdefault((address.url, model), Parameters(required))
        return Connection(endpoint, address, self.traffic, meter, ceiling, parameters)
