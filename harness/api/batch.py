"""`--batch`: a job runs in rounds, until none of its judge's calls waits for a batch."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from harness.analysis.results import total_spent
from harness.core.console import note
from harness.core.errors import JobError
from harness.core.progress import progress
from harness.engine.evaluation import Evaluation
from harness.engine.planning.generator import needs_fresh_answers
from harness.engine.stages.generation import Generation
from harness.engine.stages.stage import find_stage
from harness.gateway.batch_api.rounds import BatchesRunningError
from harness.gateway.session import Session
from harness.report.usage import amount_text


def check_repeatable(evaluations: Iterable[Evaluation], wait: bool) -> None:
    """A batch's replies are of use only if the next round has the same answers to judge."""
    for evaluation in evaluations:
        file = evaluation.file
        is_gated = any(task.gates for task in file.job.tasks.values())
        for plan in evaluation.plans:
            generation = find_stage(plan.stages, Generation)
            if not generation or not any(scorer.judges for scorer in plan.scorers):
                continue
            if not generation.metered:
                problem = "makes its own calls, so its answers are not cached; run without --batch"
                raise file.error(("pipeline", "generator"), problem)
            if is_gated and not wait and needs_fresh_answers(file):
                raise JobError(
                    "a job with gates asks its system again in each command, so --no_wait would never "
                    "finish; set pipeline.generator.cache: true, or leave out --no_wait"
                )


@contextmanager
def billed(session: Session, evaluations: Sequence[Evaluation]) -> Iterator[None]:
    """Around the rounds. A run may take several commands, and its bill is that of them all."""
    if not session.batch_calls:
        yield
        return
    ledger = session.batch_calls.ledger
    earlier = ledger.bills()
    try:
        yield
    except BaseException as error:
        spent = total_spent([each.usage() for each in evaluations])
        ledger.add_bill({"total": spent})
        if isinstance(error, BatchesRunningError):
            error.spent, error.spent_in_all = spent, total_spent(ledger.bills())
        raise
    if total_spent(earlier)["calls"]:
        in_all = total_spent([*earlier, *(each.usage() for each in evaluations)])
        note(f"with its earlier commands, this run has spent {amount_text(in_all)}")


async def in_rounds(
    session: Session,
    launch: Callable[[], Awaitable[None]],
    plan_again: Callable[[], None],
    wait: bool,
) -> None:
    await launch()
    if not session.batch_calls:
        return
    while True:
        with progress("waiting for the provider's batch"):
            if not await session.run(session.batch_calls.rounds.advance(wait)):
                return
        await asyncio.to_thread(plan_again)  # a plugin's setup may run an event loop of its own
        await launch()
