"""Binds a task's metrics to their parameters and models."""

import inspect
import math
from typing import Any

from harness import registry
from harness.errors import JobError
from harness.gateway.models import Gateway
from harness.hashing import digest
from harness.job.file import JobFile
from harness.job.forms import implied_params
from harness.job.schema import Endpoint, MetricConfig
from harness.metrics import MODELS, Metric
from harness.redaction import redact
from harness.stages.scoring import Scorer

# The settings of a judge that bear on its verdicts. Its address and key do not.
_DECISIVE = {
    "model_id", "temperature", "seed", "system_prompt", "extra_body", "max_length",
    "query_prefix", "passage_prefix", "pooling", "quantized",
}  # fmt: skip
_TASK_KEYS = {"judge": "judge_llm", "embedder": "judge_embeddings"}


def plan_scorers(file: JobFile, task: str, gateway: Gateway) -> list[Scorer]:
    judges = file.job.tasks[task].judges
    endpoints = {
        "judge": judges.endpoint("judge_llm"),
        "embedder": judges.endpoint("judge_embeddings"),
    }
    models: dict[str, Any] = {}
    scorers = []
    for name, written in file.job.tasks[task].metrics.items():
        params = implied_params(name, written.type) | written.params
        config = written.model_copy(update={"params": params})
        keys = ("tasks", task, "metrics", name)
        with file.at(*keys):
            metric, arguments = _build(file, config, keys)
            used: dict[str, Endpoint] = {}
            for role in metric.models:
                if not (endpoint := endpoints[role]):
                    key = _TASK_KEYS[role]
                    raise JobError(f"needs {key} and {key}_url under the task's params")
                if role not in models:
                    with file.at("tasks", task, "params", _TASK_KEYS[role]):
                        make = gateway.chat if role == "judge" else gateway.embedder
                        models[role] = make(endpoint, task, "judge")
                arguments[role], used[role] = models[role], endpoint
            scales = metric.keys.values() or [metric.scale]
            if config.unscored == "worst" and any(math.isinf(scale.worst) for scale in scales):
                raise JobError("has no worst value, so `unscored: worst` cannot apply")
            if metric.prepare:
                metric.prepare()
        settings = {
            role: endpoint.model_dump(include=_DECISIVE, exclude_defaults=True)
            for role, endpoint in used.items()
        }
        definition = (
            config.type,
            redact(config.params),
            config.unscored,
            metric.definition,
            settings,
        )
        scorers.append(Scorer(name, config, metric, arguments, digest(*definition).hex()))
    return scorers


def _build(
    file: JobFile, config: MetricConfig, keys: tuple[str, ...]
) -> tuple[Metric, dict[str, Any]]:
    """An entry point is a metric, or a function that makes one from the job's `params`."""
    plugin = registry.load("metrics", config.type)
    if isinstance(plugin, Metric):
        return plugin, file.params(plugin.function, config.params, keys, MODELS)
    parameters = inspect.signature(plugin).parameters.values()
    if not any(parameter.kind is parameter.POSITIONAL_OR_KEYWORD for parameter in parameters):
        made = plugin(**file.params(plugin, config.params, keys))
        if isinstance(made, Metric):
            return made, {}
    raise JobError(f"the plugin '{config.type}' is not a metric; declare it with @harness.metric")
