"""`harness --help` beside `import ragas`: the median of five runs each."""

import os
import statistics
import sys

from common import show, timed


def median_seconds(*arguments: str) -> float:
    quiet = os.environ | {"RAGAS_DO_NOT_TRACK": "true"}
    return statistics.median(timed(sys.executable, *arguments, env=quiet)[0] for _ in range(5))


ours, theirs = median_seconds("-m", "harness", "--help"), median_seconds("-c", "import ragas")
show(help_s=ours, import_ragas_s=theirs, share=round(ours / theirs, 3))
