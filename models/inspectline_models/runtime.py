"""Running one graph of a recipe on one engine."""

import functools
import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from inspectline_models.arrays import Floats, Samples
from inspectline_models.cores import usable_cores
from inspectline_models.engines import Engine, Processor, Session
from inspectline_models.engines.ort import OrtSession
from inspectline_models.engines.vino import VinoSession
from inspectline_models.errors import InferenceError
from inspectline_models.manifest import Precision

_CPU_STRIP_SAMPLES, _CUDA_STRIP_SAMPLES = 400_000, 1_000_000
_FEWEST_STRIP_LINES = 32
_FEWEST_LANE_SAMPLES = 50_000  # fewer are scored before another thread is awake


@dataclass(frozen=True)
class References:
    """Dark and white levels of the graph's bands, each (C, 1, W) float32."""

    dark: Floats
    white: Floats


@dataclass(frozen=True)
class Output:
    score: float
    cells: Floats  # the anomaly map, on the graph's own grid


@dataclass(frozen=True)
class Setup:
    """Which graph runs where."""

    precision: Precision = "fp32"
    processor: Processor = "cpu"
    engine: Engine = "onnxruntime"

    def open(self, model: bytes, fixed: bool = True, crowd: int = 1) -> Session:
        """For `crowd` runs at a time, which share the cores out."""
        cores = usable_cores()
        if self.engine == "openvino":
            return VinoSession(model, max(cores, crowd), crowd)
        return OrtSession(model, self.processor, max(cores // crowd, 1), fixed)


@functools.cache
def _threads(process: int) -> ThreadPoolExecutor:
    """A forked `process` has none of its parent's threads, and would wait for them for ever."""
    return ThreadPoolExecutor(thread_name_prefix="strip")


class Graph:
    """`run` may be called from several threads."""

    def __init__(
        self, model: bytes, line_reach: int | None, setup: Setup | None = None, crowd: int = 1
    ) -> None:
        self.setup, self._line_reach = setup or Setup(), line_reach
        self.device: Processor = self.setup.processor
        if self.device == "cuda-graph" and line_reach is not None:
            self.device = "cuda"
        self.name = f"{self.setup.precision}/{self.device}"
        # A strip for each core is faster than all cores on one: its layers are too thin to share.
        in_lanes = line_reach is not None and self.device == "cpu"
        self._lanes = max(usable_cores() // crowd, 1) if in_lanes else 1
        self._session = self.setup.open(model, line_reach is None, crowd * self._lanes)

    def describe(self) -> str:
        return f"{self.name} with {self.setup.engine}"

    def run(self, samples: Samples, references: References | None = None) -> Output:
        if (reach := self._line_reach) is None:
            return self._run(samples, references)
        # A long scan goes in overlapping strips: the same map, in memory that fits the cache.
        step, cells = self._strip_lines(*samples.shape), np.empty(samples.shape[1:], np.float32)
        starts = range(0, len(cells), step)

        def run_lane(lane: int) -> None:
            for start in starts[lane :: self._lanes]:
                first = max(start - reach, 0)
                strip = samples[:, first : start + step + reach]
                if self.device != "cpu":
                    # cuDNN plans anew whenever the shape changes. The graph pads alike.
                    missing = step + 2 * reach - strip.shape[1]
                    strip = np.pad(strip, [(0, 0), (0, missing), (0, 0)], "edge")
                own = cells[start : start + step]
                own[:] = self._run(strip, references).cells[start - first :][: len(own)]

        others = _threads(os.getpid()).map(run_lane, range(1, min(self._lanes, len(starts))))
        run_lane(0)
        list(others)  # raises what they raised
        return Output(float(cells.max()), cells)

    def _strip_lines(self, channels: int, lines: int, width: int) -> int:
        most = _CPU_STRIP_SAMPLES if self.device == "cpu" else _CUDA_STRIP_SAMPLES
        step = max(most // (channels * width), _FEWEST_STRIP_LINES)
        if self.device != "cpu":
            return step
        count = self._lanes * math.ceil(lines / (self._lanes * step))  # as many in each lane
        return max(math.ceil(lines / count), math.ceil(_FEWEST_LANE_SAMPLES / (channels * width)))

    def _run(self, samples: Samples, references: References | None) -> Output:
        inputs = {"capture": np.ascontiguousarray(samples)[None]}
        if references is not None:
            inputs |= {"dark": references.dark, "white": references.white}
        try:
            scores, maps = self._session.run(inputs)
        except Exception as error:
            raise InferenceError(f"inference failed: {error}") from error
        score = float(scores[0])
        # Ranking can pass over a NaN, so a finite score does not prove a sound map.
        if not (math.isfinite(score) and score >= 0 and math.isfinite(maps.max())):
            raise InferenceError(f"the graph gave a score of {score} and no usable map")
        return Output(score, maps[0])
