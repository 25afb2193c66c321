"""Where the benchmarks' data lies, and how they time things."""

import os
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # for `recipes`, which poses the Labrador

SHARED = Path(os.environ.get("MIEN_TEST_DATA", Path(__file__).parents[2] / "shared"))
DATA = SHARED / "data"
DOGFLW = DATA / "dogflw"


def best_time(work, repeats=3):
    """The shortest of several runs, in seconds."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
