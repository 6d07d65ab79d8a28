"""ROUGE on long answers: one process, one Dask worker and two, on loopback.

cluster.py [SAMPLES]
"""

import sys
import tempfile
from pathlib import Path

from common import scores, show
from footprint import footprint
from scale_samples import write_samples

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from dask_cluster import DaskCluster

with tempfile.TemporaryDirectory() as scratch, DaskCluster() as cluster:
    dataset = write_samples(
        Path(scratch, "logs.jsonl"), int([*sys.argv, 2000][1]), answer_words=200
    )
    job = {"tasks": {"logs": {"dataset": dataset, "metrics": ["rouge"]}}}
    taken, alone = footprint(job)
    show(workers=0, **taken)
    runs = []
    for workers in (1, 2):
        cluster.add_worker()
        taken, results = footprint(job, f"--scheduler={cluster.address}")
        show(workers=workers, same_scores=scores(results) == scores(alone), **taken)
        runs.append(taken)
show(
    speed_up=round(runs[0]["wall_s"] / runs[1]["wall_s"], 2),
    scoring_speed_up=round(runs[0]["stages_s"]["scoring"] / runs[1]["stages_s"]["scoring"], 2),
)
