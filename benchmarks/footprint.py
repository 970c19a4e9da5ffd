"""Start-up, memory, idle load, many recipes, and large captures, on an idle machine.

    python benchmarks/footprint.py RECIPES DATA [--large RECIPE...]

RECIPES holds the demo's `panel` and `belt`; DATA is a fold of panels.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from harness import captures_of, inspectline, milliseconds, print_table
from inspectline_models.recipe import load_recipe
from inspectline_service.cli.bench import measure, sender
from inspectline_service.cli.client import serving


def p50(port, send, seconds=2):
    return measure(port, send, seconds).milliseconds["request"].p50


def idle_share(client):
    before = client.metric("process_cpu_seconds_total")
    time.sleep(10)
    return 10 * (client.metric("process_cpu_seconds_total") - before)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--large", type=Path, nargs="*", default=[], help="recipes for large captures"
    )
    options = parser.parse_args()
    panel, belt = (load_recipe(options.recipes / name) for name in ("panel", "belt"))
    captures, start = captures_of(panel, options.data), time.perf_counter()
    send, rows = sender("panel", captures), {}
    with serving(options.recipes) as two, tempfile.TemporaryDirectory() as scratch:
        rows["seconds until ready, two recipes"] = time.perf_counter() - start
        rows["parts/s through the server, one client"] = measure(two.port, send, 3).parts_per_second
        measure(two.port, send, 2, clients=8)
        measure(two.port, sender("belt", [belt.array("golden/0.npy")]), 1, clients=8)
        rows["MB after load"] = two.metric("process_resident_memory_bytes") / 2**20
        rows["% of a core when idle"] = idle_share(two)
        names = [f"panel{index}" for index in range(10)]
        for name in names:
            shutil.copytree(options.recipes / "panel", Path(scratch, name))
        senders, turns = (
            [sender(name, captures[index::10]) for index, name in enumerate(names)],
            iter(range(10**9)),
        )
        with serving(Path(scratch)) as ten:
            pairs = [
                (
                    p50(two.port, send),
                    p50(ten.port, senders[0]),
                    p50(ten.port, lambda client: senders[next(turns) % 10](client)),
                )
                for _ in range(3)
            ]
            small, one, each = np.median(pairs, 0).tolist()
            rows["p50 with ten recipes loaded, over that with two"] = one / small
            rows["the same, using the ten in turn"] = each / small
            rows["% of a core when idle, ten recipes"] = idle_share(ten)
    rows["seconds for --help"] = float(
        np.median(milliseconds(lambda _: inspectline("--help"), 5)) / 1000
    )
    for folder in options.large:
        large = load_recipe(folder)
        capture = large.array("golden/0.npy")
        with serving(folder) as client:
            send = sender(large.name, [capture])
            verdict = json.loads(send(client))["verdict"]
            rows[f"{folder}: ms for {capture.shape}, a {verdict}"] = taken = p50(
                client.port, send, 8
            )
            rows[f"{folder}: time a pixel, over the panels'"] = (
                taken / capture[0].size / (small / captures[0][0].size)
            )
            rows[f"{folder}: MB"] = client.metric("process_resident_memory_bytes") / 2**20
    print_table(["", "measured"], rows.items())


if __name__ == "__main__":
    main()
