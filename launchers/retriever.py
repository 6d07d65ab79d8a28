from harness.planning.plan import Launcher, Plan
from harness.stages.scoring import score


class RetrieverEvalLauncher(Launcher):
    """Retrieves, unless the dataset has its passages, and scores."""

    async def launch(self, plan: Plan) -> None:
        if plan.retrieval:
            await plan.retrieval.run(plan.samples)
        await score(plan.samples, plan.scorers)
