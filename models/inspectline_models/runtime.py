"""Running a recipe's graph with onnxruntime."""

import ctypes
import functools
import math
import os
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inspectline_models.arrays import Floats, Samples
from inspectline_models.errors import InferenceError, RecipeError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # only read at the first import
import onnxruntime

Device = Literal["auto", "cuda", "cpu"]
_STRIP_SAMPLES = {"cpu": 400_000, "cuda": 16_000_000}
_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


@dataclass(frozen=True)
class References:
    """Dark and white levels of the graph's bands, each (C, 1, W) float32."""

    dark: Floats
    white: Floats


@dataclass(frozen=True)
class Output:
    score: float
    cells: Floats  # the anomaly map, on the graph's own grid


class Graph:
    """One ONNX graph on one device. `run` may be called from several threads."""

    def __init__(
        self, model: bytes, device: Literal["cuda", "cpu"], line_reach: int | None
    ) -> None:
        self.device, self._line_reach = device, line_reach
        self.name = f"fp32/{device}"
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # failures arrive as exceptions
        options.intra_op_num_threads = usable_cores() if device == "cpu" else 1
        # Planning one block for a whole run nearly doubles the memory of a tiled graph.
        options.enable_mem_pattern = False
        # Threads spin between the nodes of a run, which is fast, and sleep between runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers: list[object] = [_CPU]
        if device == "cuda":
            _preload_cuda()
            # TF32 would move scores away from those that the threshold was calibrated on.
            providers.insert(0, (_CUDA, {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}))
        try:
            self._session = onnxruntime.InferenceSession(
                model, options, providers=providers, enable_fallback=0
            )
        except Exception as error:  # onnxruntime's errors share no base class
            raise RecipeError(f"onnxruntime cannot load the graph on {device}: {error}") from error
        if device == "cuda" and _CUDA not in self._session.get_providers():
            raise RecipeError("onnxruntime found no usable GPU with CUDA 13 and cuDNN 9")

    def run(self, samples: Samples, references: References | None = None) -> Output:
        channels, lines, width = samples.shape
        step = max(_STRIP_SAMPLES[self.device] // (channels * width), 32)
        if (reach := self._line_reach) is None or lines <= step:
            return self._run(samples, references)
        # A long scan goes in overlapping strips: the same map, in memory that fits the cache.
        strips = []
        for start in range(0, lines, step):
            first = max(start - reach, 0)
            strip = self._run(samples[:, first : start + step + reach], references)
            strips.append(strip.cells[start - first :][:step])
        cells = np.concatenate(strips)
        return Output(float(cells.max()), cells)

    def _run(self, samples: Samples, references: References | None) -> Output:
        inputs = {"capture": np.ascontiguousarray(samples)[None]}
        if references is not None:
            inputs |= {"dark": references.dark, "white": references.white}
        try:
            scores, maps = self._session.run(["score", "map"], inputs)
        except Exception as error:
            raise InferenceError(f"inference failed: {error}") from error
        score = float(scores[0])
        # Ranking can pass over a NaN, so a finite score does not prove a sound map.
        if not (math.isfinite(score) and score >= 0 and math.isfinite(maps.max())):
            raise InferenceError(f"the graph gave a score of {score} and no usable map")
        return Output(score, maps[0])


def usable_cores() -> int:
    """Cores that this process may use, up to the 8 beyond which these graphs gain nothing."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)


@functools.cache
def _preload_cuda() -> None:
    onnxruntime.preload_dlls()  # finds the CUDA and cuDNN that pip installed


def cuda_obstacle() -> str | None:
    """Why CUDA cannot work here, where that shows without loading its libraries."""
    if _CUDA not in onnxruntime.get_available_providers():
        return "this onnxruntime is built without CUDA"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    return "the NVIDIA driver finds no GPU" if driver.cuInit(0) else None
