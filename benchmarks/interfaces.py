"""The time a part takes through each interface, over the time of its graph alone.

python benchmarks/interfaces.py RECIPE DATA
"""

import argparse
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import inspectline as api
from harness import captures_of, inspectline, print_table
from inspectline_service.cli.client import serving
from inspectline_training.dataset import find_parts

SECONDS = 3  # for each interface, about


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def watched(recipe, files, folder):
    """A backlog, spread over stations so that none sees a picture twice."""
    for turn, some in enumerate(files):
        (folder / "ready" / f"s{turn}").mkdir(parents=True)
        for index, file in enumerate(some):
            shutil.copy(file, folder / "ready" / f"s{turn}" / f"{index}{file.suffix}")
    with serving(recipe, "--watch", str(folder / "in")):
        start = time.perf_counter()
        (folder / "ready").rename(drops := folder / "in" / recipe.name)
        while any(drops.glob("*/*.*")):
            time.sleep(0.1)
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    folder, files = options.recipe, [part.path for part in find_parts(options.data, "test")]
    start, recipe = time.perf_counter(), api.load(folder)
    waits = {"`inspectline.load`": time.perf_counter() - start}
    arrays = captures_of(recipe.stored, options.data)
    times = {}

    def each(call, items):
        return 1000 * float(np.mean([seconds(partial(call, item)) for item in items]))

    def graph():
        return each(recipe.judge.run, arrays)

    def beside_graph(name, measure):
        before, taken = graph(), measure()
        times[name] = taken, 2 * taken / (before + graph())

    def with_client():
        with serving(folder) as server:
            client = api.Client(f"http://127.0.0.1:{server.port}")
            return each(partial(client.inspect, recipe.name), files)

    def score():
        first = waits["`score`, one file"] = seconds(lambda: inspectline("score", folder, files[0]))
        whole = seconds(lambda: inspectline("score", folder, files[0], *files * turns))
        return 1000 * (whole - first) / (turns * len(files))

    def watch():
        with tempfile.TemporaryDirectory() as scratch:
            return 1000 * watched(folder, [files] * turns, Path(scratch)) / (turns * len(files))

    turns = int(np.ceil(1000 * SECONDS / (graph() * len(files))))
    api.evaluate(recipe, options.data)  # its imports
    for name, measure in {
        "Python, an array": lambda: each(lambda x: recipe.inspect(x, layout="chw"), arrays),
        "Python, a file": lambda: each(recipe.inspect, files),
        "Python client, a file": with_client,
        "`score`": score,
        "`evaluate`": lambda: (
            1000 * seconds(lambda: api.evaluate(recipe, options.data)) / len(files)
        ),
        "watched folder": watch,
    }.items():
        beside_graph(name, measure)
    waits["`evaluate`, whole"] = seconds(lambda: inspectline("evaluate", folder, options.data))
    print_table(["", "ms a part", "over the graph"], [[name, *row] for name, row in times.items()])
    print_table(["", "seconds"], waits.items())


if __name__ == "__main__":
    main()
