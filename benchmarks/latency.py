"""A whole HTTP request beside anomalib's STFPM alone, at the same height and width.

    python benchmarks/latency.py RECIPE DATA

DATA's captures are sent in turn, so rejects, whose captures are kept, count in their share.
"""

import argparse
import io
import itertools
import time
from pathlib import Path

import numpy as np
import openvino
import torch

import peers
from harness import milliseconds, serving
from inspectline_models.recipe import load_recipe
from inspectline_models.runtime import onnxruntime, usable_cores
from inspectline_training.dataset import find_parts
from inspectline_training.loading import Loader

ROUNDS, CALLS = 3, 300


class ScoreAndMap(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image):
        output = self.model(image)
        return output.pred_score, output.anomaly_map


def stfpm_runners(height, width):
    image = torch.randn(1, 3, height, width)
    network = ScoreAndMap(peers.anomalib_model("stfpm", None)).eval()
    program = torch.onnx.export(network, (image,), input_names=["image"], verbose=False)
    model, inputs = program.model_proto.SerializeToString(), {"image": image.numpy()}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    runners = {"STFPM alone, onnxruntime, fp32": lambda _: session.run(None, inputs)}
    core = openvino.Core()
    default = core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    for precision in dict.fromkeys(["f32", default]):
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": precision}
        request = core.compile_model(
            core.read_model(io.BytesIO(model)), "CPU", settings
        ).create_infer_request()
        runners[f"STFPM alone, OpenVINO, {precision}"] = lambda _, each=request: each.infer(inputs)
    return runners


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    recipe, parts = load_recipe(options.recipe), find_parts(options.data, "test")
    spec, numbers = recipe.manifest.input, itertools.count()
    raw = [Loader(spec).samples(part).tobytes() for part in parts]
    files = [part.path.read_bytes() for part in parts]
    rivals = stfpm_runners(spec.height, spec.width)
    with serving(options.recipe) as client:

        def sender(bodies, query=""):
            def send(_):
                number = next(numbers)
                client.inspect(recipe.name, bodies[number % len(bodies)], f"part={number}&{query}")

            return send

        ours = {
            "whole request, raw": sender(raw),
            "whole request, file": sender(files),
            "whole request, raw, inline heatmap": sender(raw, "heatmap=inline"),
        }
        times = {name: [] for name in rivals | ours}
        for _, (name, call) in itertools.product(range(ROUNDS), (rivals | ours).items()):
            time.sleep(0.5)  # lets the threads of the one before stop spinning
            times[name] += list(milliseconds(call, CALLS))
        stages = {
            stage: client.metric(f'stage_seconds_sum{{recipe="{recipe.name}",stage="{stage}"')
            for stage in ("queue", "decode", "inference", "record")
        }
        count = client.metric("request_seconds_count")
        times["whole request, raw, 10 parts a second"] = milliseconds(sender(raw), 200, pause=0.1)
    fastest = min(np.median(times[name]) for name in rivals)
    fp32 = min(np.median(times[name]) for name in rivals if name.endswith("32"))
    print(
        "| | p50 ms | p99 ms | of STFPM in fp32 | of STFPM at its fastest |\n" + "| --- " * 5 + "|"
    )
    for name, each in times.items():
        p50, p99 = np.percentile(each, [50, 99])
        print(f"| {name} | {p50:.2f} | {p99:.2f} | {p50 / fp32:.2f} | {p50 / fastest:.2f} |")
    print(
        "Mean ms by stage:",
        {stage: round(1000 * total / count, 2) for stage, total in stages.items()},
    )


if __name__ == "__main__":
    main()
