"""A simulated endless belt of 6x640 over HTTP: its speed, its memory, and what a cut changes."""

import argparse
import itertools
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

import inspectline as api
from harness import inspectline, print_table
from inspectline_service.cli.client import Client, serving
from inspectline_training.simulators.cubes import PLASTICS, Camera, render_cube

BANDS, LINES, WIDTH, CONTRAST = 112, 64, 640, 2.5
CHUNKS, BODY_EVERY = 48, 12  # more than the 16 frames in which the server would know one again
SEAMLESS = 10  # times the trained threshold
# A recipe, and the chunks in flight. `quiet` rejects nothing. The last again: does memory grow?
CASES = (("belt", 1), ("belt", 2), ("quiet", 1), ("quiet", 2), ("quiet", 2))


def train(home):
    size, recipe = f"{LINES}x{WIDTH}", home / "recipes" / "belt"
    parts = ("--good", 24, "--defective", 12, "--contrast", CONTRAST)
    inspectline("simulate", "cubes", home / "cubes", "--bands", BANDS, "--size", size, *parts)
    references = ("--dark", home / "cubes" / "dark.tif", "--white", home / "cubes" / "white.tif")
    inspectline("train", "spectral", home / "cubes" / "fold0", "--out", recipe, *references)
    # The belt is made of separate cubes, whose seams no real belt has. They must not count.
    inspectline("calibrate", recipe, "--threshold", SEAMLESS * api.load(recipe).threshold)
    inspectline("calibrate", recipe, "--threshold", 1000, "--out", recipe.with_name("quiet"))


def render(bands):
    """Cubes that training has not seen."""
    camera, cubes = Camera(BANDS, WIDTH), []
    for index in range(CHUNKS):
        material = None if index % BODY_EVERY else PLASTICS[index // BODY_EVERY % len(PLASTICS)]
        rng = np.random.default_rng([1, index])
        cubes.append(render_cube(rng, camera, material, (LINES, WIDTH), CONTRAST).samples[bands])
    return np.stack(cubes)


def cuts(recipe, scan):
    rows, whole = [], None
    for lines in (scan.shape[1], 64, 8, 1):
        belt, found = recipe.belt(), []
        for first in range(0, scan.shape[1], lines):
            last = first + lines >= scan.shape[1]
            result = belt.inspect(scan[:, first : first + lines], first, last=last, layout="chw")
            found += [(each.x, each.y, each.width, each.height) for each in result.regions]
        whole = sorted(found) if whole is None else whole
        rows.append([lines, len(found), sorted(found) == whole])
    print(f"{CHUNKS // BODY_EVERY} bodies in {scan.shape[1]:,} lines")
    print_table(["lines a chunk", "regions", "the same as uncut"], rows)


def speed(recipes, cubes, seconds):
    """Each chunk is answered only once its result is on disk."""
    rows, numbers = [], itertools.count()

    def send(port, recipe, until):
        answers = []
        with closing(Client(port)) as client:
            while (now := time.perf_counter()) < until:
                number = next(numbers)
                body = cubes[number % CHUNKS].reshape(-1).view(np.uint8).data
                answer = client.inspect(recipe, body, f"station=belt&first_line={number * LINES}")
                answers.append((time.perf_counter() - now, json.loads(answer)["verdict"] != "pass"))
        return answers

    with serving(recipes) as server, ThreadPoolExecutor() as pool:
        for recipe, count in CASES:
            start = time.perf_counter()
            until = start + seconds / len(CASES)
            senders = [pool.submit(send, server.port, recipe, until) for _ in range(count)]
            times, rejected = np.array([each for one in senders for each in one.result()]).T
            rate = round(LINES * len(times) / (time.perf_counter() - start))
            memory = round(server.metric("process_resident") / 2**20)
            latencies = np.quantile(1000 * times, [0.5, 0.99]).tolist()
            rows.append([recipe, count, rate, *latencies, float(rejected.mean()), memory])
    headings = ["recipe", "in flight", "lines a second", "p50 ms", "p99 ms", "share rejected", "MB"]
    print_table(headings, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the recipe and belt")
    parser.add_argument("--only", choices=["cuts", "speed"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = options.keep or Path(scratch)
        if not (home / "recipes").exists():
            train(home)
        recipe = api.load(home / "recipes" / "belt")
        if not (home / "belt.npy").exists():
            np.save(home / "belt.npy", render(list(recipe.manifest.input.bands)))
        cubes = np.load(home / "belt.npy")
        if options.only != "speed":
            cuts(recipe, np.concatenate(cubes, 1))
        if options.only != "cuts":
            speed(home / "recipes", cubes, options.seconds)


if __name__ == "__main__":
    main()
