"""Runs a job from its file to its results."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from harness import provenance
from harness.console import collected_notes, note
from harness.errors import JobError
from harness.gateway.cache import Cache, cache_path
from harness.gateway.models import Gateway
from harness.gateway.traffic import Traffic
from harness.gateway.usage import usage_record
from harness.hashing import digest
from harness.job.file import JobFile
from harness.output import check_writable, write_output
from harness.planning.plan import Plan
from harness.planning.task import plan_task
from harness.results import FORMAT_VERSION, is_complete, task_record, task_results


def run_job(
    path: Path,
    output: Path | None,
    overrides: Sequence[str] = (),
    *,
    use_cache: bool = True,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Returns what `results.yml` holds; a dry run writes nothing, and returns the usage alone."""
    started = time.monotonic()
    with ExitStack() as cleanup, collected_notes() as notes:
        file = JobFile(path, overrides)
        job, record = file.job, file.record()
        output = output or (Path(job.output_dir) if job.output_dir else None)
        if output:
            check_writable(output, job.tasks)
        elif not dry_run:
            raise JobError("say where the results go, with --output_dir")
        cache = cleanup.enter_context(closing(_open_cache(use_cache, dry_run)))
        gateway = Gateway(job, Traffic(cache, job.budget, dry_run), file.find)
        # The budget and the limits may be changed in order to finish a run, so they do not name it.
        run_name = digest(path.resolve(), output and output.resolve())
        run_id = cache.unfinished_run(run_name)
        plans = [plan_task(file, name, gateway, run_id, cleanup) for name in job.tasks]

        asyncio.run(_launch(plans, gateway.traffic))

        usage = usage_record(gateway.meters, [part for plan in plans for part in plan.unmetered])
        if dry_run or output is None:
            _compare_with_budget(usage["total"], job.budget.model_dump(exclude_none=True))
            return {
                "samples": {it.name: len(it.samples) for it in plans},
                "usage": usage,
                "notes": notes,
            }
        stopped = gateway.traffic.stop_reason
        kinds = {plan.type for plan in plans}
        record["config"]["output_dir"] = str(output)
        record["config"]["type"] = job.type or (kinds.pop() if len(kinds) == 1 else None)
        results = {
            "command": provenance.command(path, output, overrides, use_cache),
            "config": record["config"],
            "git_hash": provenance.git_hash(path.parent),
            "results": {"groups": {}, "tasks": {plan.name: task_results(plan) for plan in plans}},
            "target": record["target"],
            "usage": {"duration_s": round(time.monotonic() - started, 2), **usage},
            "versions": provenance.versions(),
            "format_version": FORMAT_VERSION,
            "complete": not stopped and all(map(is_complete, plans)),
            "stopped": stopped,
            "notes": notes,
            "tasks": {plan.name: task_record(plan) for plan in plans},
        }
        write_output(output, plans, results)
        if results["complete"]:
            cache.finish_run(run_name)
        return results


def _open_cache(use_cache: bool, dry_run: bool) -> Cache:
    if use_cache and not dry_run:
        return Cache(cache_path())
    # Even then a call is made only once in a run, so there is a cache that ends with it.
    return Cache(None, behind=Cache(cache_path()) if use_cache and cache_path().exists() else None)


async def _launch(plans: Sequence[Plan], traffic: Traffic) -> None:
    async def launch_all() -> None:
        for plan in plans:
            await plan.launcher.launch(plan)
            traffic.raise_if_refused()

    work = asyncio.create_task(launch_all())
    try:
        # Shielded, so that on Ctrl-C new calls stop before the stages clean up after themselves.
        await asyncio.shield(work)
    except BaseException:
        traffic.stop("the run was interrupted")
        work.cancel()
        raise
    finally:
        await traffic.close()
        await asyncio.gather(work, return_exceptions=True)


def _compare_with_budget(total: dict[str, Any], budget: dict[str, float]) -> None:
    expected = {
        "calls": total["calls"],
        "tokens": total["prompt_tokens"] + total["completion_tokens"],
        "usd": total["estimated_cost_usd"] or 0,
    }
    for unit, limit in budget.items():
        if expected[unit] > limit:
            note(f"budget.{unit} is {limit:g}, so a real run would probably stop before the end")
