"""Sets up a task's generator."""

from harness import registry
from harness.gateway.models import Gateway
from harness.job.file import JobFile
from harness.job.schema import GeneratorConfig
from harness.planning.plan import Plan
from harness.protocols import Generator, GeneratorSetup
from harness.stages.generation import Generation, StandIn


def plan_generation(
    file: JobFile, plan: Plan, config: GeneratorConfig, gateway: Gateway, run_id: str
) -> None:
    pipeline, target, keys = file.job.pipeline, file.job.target, ("pipeline", "generator")
    if pipeline.repeat > 1 and len({sample.id for sample in plan.samples}) < len(plan.samples):
        raise file.error(
            ("pipeline", "repeat"), "the dataset already holds several runs of a query"
        )
    model = None
    if target.api_endpoint:
        scope = (target.version, None if config.cache else run_id)
        with file.at("target", "api_endpoint"):
            model = gateway.chat(target.api_endpoint, plan.name, "generation", scope)
    template = pipeline.params.prompt_template_path
    setup = GeneratorSetup(
        model=model,
        prompt_template_path=file.find(template) if template else None,
        context_ordering=pipeline.context_ordering,
    )
    with file.at(*keys):
        plugin = registry.load("generators", config.type)
        generator: Generator = plugin(setup, **file.params(plugin, config.params, keys))
    if not generator.metered:
        plan.unmetered.append(f"{plan.name}: generation")
        generator = StandIn() if gateway.traffic.dry_run else generator
    plan.generation = Generation(generator, pipeline.repeat)
