"""`stop_early`: launches a task a tenth at a time, and leaves out what the scores no longer need."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise

from harness.analysis import stopping
from harness.analysis.sheet import SampleSummary, Sheet
from harness.analysis.stored import Run
from harness.core.hashing import digest
from harness.core.progress import variant_place, working_on
from harness.core.records import Json, Sample
from harness.engine.planning.gates import planned_pairing
from harness.engine.planning.plan import Plan
from harness.engine.record import task_record
from harness.engine.stages.ids import MatchIds
from harness.engine.stages.retrieval import Reranking, Retrieval
from harness.engine.stages.store import SampleStore

Launch = Callable[[Plan, Sequence[Sample]], Awaitable[Sequence[Sample]]]


class Waves:
    """One variant's task, as far as it has been launched."""

    def __init__(
        self, plan: Plan, launch: Launch, baseline: Run[SampleSummary] | None, may_run_ahead: bool
    ) -> None:
        """No stage `may_run_ahead` of a plugin's own `launch`, which might change the samples."""
        self._may_run_ahead = may_run_ahead
        self.plan, self._launch, self._baseline = plan, launch, baseline
        self._rest, self._waiting = plan, plan.samples  # the stages of a wave, and their input
        self._scored, self._searched_all = SampleStore(), False
        self._places: dict[str, int] = {}  # in the dataset, by id
        groups = defaultdict(list)
        for place, sample in enumerate(plan.samples):
            groups[sample.group].append(place)
            self._places.setdefault(sample.id, place)
        # By a hash of the name, so that neither the file's order nor new queries change the order.
        order = sorted(groups, key=lambda group: digest(plan.config.dataset.seed, group))
        self.parts = [
            sorted(place for group in order[start:end] for place in groups[group])
            for start, end in pairwise([0, *stopping.wave_ends(len(order))])
        ]
        self.outcome: Json = {}  # for the task's record

    async def run_ahead(self, close_index: bool) -> None:
        """Run on all samples those of the first stages that cannot go a wave at a time.

        Ids are matched by what all queries found, and an index that must close is searched now.
        """
        while self._may_run_ahead:
            first, *others = self._rest.stages
            if isinstance(first, Retrieval) and (close_index or first.retriever.precomputed):
                self._waiting = await first.search(self._waiting)
                await first.finish(self._waiting)
                others, self._searched_all = [Reranking(first), *others], True
            elif isinstance(first, MatchIds):
                self._waiting = await first.run(self._waiting)
            else:
                return
            self._rest = replace(self.plan, stages=tuple(others))

    async def launch(self, wave: int) -> None:
        part = SampleStore(map(self._waiting.copy, self.parts[wave]))
        for sample in await self._launch(self._rest, part) if part else ():
            self._scored[len(self._scored)] = sample

    async def look(self) -> stopping.Look:
        scored = self._scored.loaded()
        record = await asyncio.to_thread(task_record, self.plan, scored)
        sheet = Sheet(self.plan.name, record | {"alpha": stopping.STOP_ALPHA}, scored)
        return stopping.Look(sheet, self.plan.config, self._baseline)

    def stop(self, leader: str | None = None) -> None:
        counts = {"queries": len({sample.id for sample in self._scored}), "of": len(self._places)}
        early: Json = counts | ({"behind": leader} if leader else {})
        early |= {"searched_all": True} if self._searched_all else {}
        if old := self._baseline and self._baseline.sheets.get(self.plan.name):
            early["changes"] = planned_pairing(old, self.plan).changes()
            early["baseline_queries_hash"] = old.record["queries_hash"]
        self.outcome = {"alpha": stopping.STOP_ALPHA, "stopped_early": early}

    def scored(self) -> Sequence[Sample]:
        """In the dataset's order, as a run without waves has them."""
        places = [self._places.get(sample.id, 0) for sample in self._scored]
        order = sorted(range(len(places)), key=places.__getitem__)
        return SampleStore(map(self._scored.__getitem__, order)).loaded()


async def run_waves(
    variants: Mapping[str, Waves], task: str, is_halted: Callable[[], bool]
) -> None:
    """One variant runs until its verdict is known. Several race, and those that stay in run whole.

    Once a run `is_halted`, as by its budget, it has gaps, so no look is taken.
    `task` is how progress names it.
    """
    by_index: dict[object, list[str]] = {None: []}
    for name, waves in variants.items():
        by_index.setdefault(waves.plan.retrieval and waves.plan.retrieval.index, []).append(name)
    # Only one index is open at a time, so all but the last are searched before the race starts.
    turns = count(1)
    for number, users in enumerate(by_index.values(), 1):
        for name in users:
            with working_on(variant_place(next(turns), len(variants), task), name):
                await variants[name].run_ahead(close_index=number < len(by_index))
    running, first = dict(variants), next(iter(variants.values()))
    if len(variants) == 1:
        first.outcome = {"alpha": stopping.FINAL_ALPHA}
    for wave, part in enumerate(first.parts):
        place = f"{task}, wave {wave + 1} of {len(first.parts)}"
        for turn, (name, waves) in enumerate(running.items(), 1):
            with working_on(variant_place(turn, len(running), place), name):
                await waves.launch(wave)
        if not part or not any(first.parts[wave + 1 :]) or is_halted():
            continue
        with working_on(place, ""):
            if len(variants) == 1 and stopping.is_decided(await first.look()):
                first.stop()
                break
            if len(running) > 1:
                looks = {name: await waves.look() for name, waves in running.items()}
                for name, leader in stopping.out_of_the_race(looks).items():
                    running.pop(name).stop(leader)
