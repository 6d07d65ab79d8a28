"""Running a job and scoring samples from Python."""

from harness.api.calls import evaluate, evaluate_async, run_eval
from harness.api.results import Figure, Results

__all__ = ["Figure", "Results", "evaluate", "evaluate_async", "run_eval"]
