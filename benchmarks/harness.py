"""What the benchmarks share."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

COMMAND = str(Path(sys.executable).with_name("inspectline"))


def inspectline(*arguments):
    result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout


def milliseconds(call, count):
    """The times of `call(0)`, `call(1)` and so on, after a warm-up."""
    times = []
    for index in range(count + max(count // 10, 1)):
        start = time.perf_counter()
        call(index)
        times.append(1000 * (time.perf_counter() - start))
    return np.array(times[-count:])


def captures_of(recipe, data):
    from inspectline_training.dataset import find_parts
    from inspectline_training.loading import Loader

    captures = [Loader(recipe.manifest.input).samples(part) for part in find_parts(data, "test")]
    return [captures[index] for index in np.random.default_rng(0).permutation(len(captures))]


def print_table(headings, rows):
    for cells in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(f"{x:.2f}" if isinstance(x, float) else str(x) for x in cells), "|")
