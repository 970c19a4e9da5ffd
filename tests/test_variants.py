"""A recipe's faster graphs: which are kept, which is chosen, and that they judge alike."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from inspectline_models import choice, runtime
from inspectline_models.captures.decode import Hints
from inspectline_models.engines.vino import VinoSession
from inspectline_models.errors import InferenceError, RecipeError
from inspectline_models.judge import Judge
from inspectline_models.networks.gaussian import Gaussian
from inspectline_models.recipe import MODEL, load_recipe, revised
from inspectline_models.references import recipe_references
from inspectline_models.runtime import Graph, Setup
from inspectline_training.evaluation import evaluate
from inspectline_training.export import export
from inspectline_training.mcd.presets import BEST
from inspectline_training.variants import int8
from test_mcd import textures

INT8 = Setup("int8", engine="openvino")


def with_manifest(recipe, **changes):
    return revised(recipe, recipe.manifest.model_copy(update=changes))


def timed(monkeypatch, **seconds):
    """By engine, in place of this machine's own timings."""
    monkeypatch.setattr(choice, "_seconds", lambda _, graph: seconds[graph.setup.engine])


def test_int8_detects_as_well_and_one_threshold_means_the_same(panel_recipe, panels, monkeypatch):
    timed(monkeypatch, onnxruntime=2, openvino=1)
    judges = [Judge(load_recipe(panel_recipe), allowed=each) for each in ("auto", "fp32")]
    assert [each.graph.name for each in judges] == ["int8/cpu", "fp32/cpu"]
    fast, exact = (evaluate(each, panels / "fold1", Hints()) for each in judges)
    assert fast.auroc > exact.auroc - 0.01
    scores = np.array([[each.score for each in run.outcomes] for run in (fast, exact)])
    assert not np.allclose(*scores, rtol=1e-3)
    for threshold in np.quantile(scores[1], [0.3, 0.5, 0.7, 0.9]):
        assert abs(np.diff((scores > threshold).mean(1))) <= 0.05


def test_the_fastest_graph_that_gives_its_golden_scores_is_chosen(panel_recipe, monkeypatch):
    recipe = load_recipe(panel_recipe)
    timed(monkeypatch, onnxruntime=1, openvino=2)
    assert Judge(recipe).graph.setup == Setup()
    timed(monkeypatch, onnxruntime=2, openvino=1)
    moved = tuple(
        each.model_copy(update={"golden_scores": tuple(2 * score for score in each.golden_scores)})
        for each in recipe.manifest.variants
    )
    assert Judge(with_manifest(recipe, variants=moved)).graph.setup == Setup(engine="openvino")
    golden = [each.model_copy(update={"score": 2 * each.score}) for each in recipe.manifest.golden]
    with pytest.raises(InferenceError, match="when it was trained"):
        Judge(with_manifest(recipe, golden=tuple(golden)))


def test_a_threshold_beyond_what_a_variant_was_tried_at_takes_fp32(panel_recipe, monkeypatch):
    timed(monkeypatch, onnxruntime=2, openvino=1)
    judge = Judge(recipe := load_recipe(panel_recipe))
    near, far = (with_manifest(recipe, threshold=by * recipe.manifest.threshold) for by in (2, 2.1))
    assert judge.for_version(near).graph.name == "int8/cpu"
    assert judge.for_version(far) is None
    assert Judge(far).graph.name == "fp32/cpu"


@pytest.mark.parametrize("length", [1, 2, 3, 12])
def test_openvino_compiles_a_gaussian_of_few_channels_for_one_thread(length):
    gaussian, vectors = Gaussian(1e-2, 48), torch.randn(20, length)
    gaussian.fit(vectors)
    unexplained = gaussian(vectors)
    covariance = torch.cov(vectors.T).reshape(length, length)
    ridge = 1e-2 * covariance.trace()
    centred = vectors - vectors.mean(0)
    squares = (centred @ (covariance + ridge * torch.eye(length)).inverse() * centred).sum(1)
    torch.testing.assert_close(unexplained.square().sum(1), ridge * squares, rtol=1e-3, atol=1e-6)
    session = VinoSession(export(gaussian.eval(), (vectors[:1],), False), 1)
    (found,) = session.run({"capture": vectors[:1].numpy()})
    np.testing.assert_allclose(found, unexplained[:1], atol=1e-5)


def test_a_graph_that_cannot_be_compiled_for_a_crowd_still_serves(panel_recipe, monkeypatch):
    def alone_only(model, threads, streams):
        if streams > 1:
            raise RecipeError("OpenVINO cannot load the graph")
        return VinoSession(model, threads, streams)

    timed(monkeypatch, onnxruntime=2, openvino=1)
    monkeypatch.setattr(runtime, "VinoSession", alone_only)
    judge = Judge(recipe := load_recipe(panel_recipe), crowd=2)
    samples = recipe.array("golden/0.npy")
    assert judge.graph.name == "int8/cpu"
    assert judge.run(samples, crowded=True).score == judge.run(samples).score


def test_variants_pass_their_replay_where_the_arithmetic_differs(panel_recipe):
    """onnxruntime rounds otherwise than OpenVINO, as another CPU may."""
    recipe = load_recipe(panel_recipe)
    for setup in (Setup("int8"), Setup("fp16", engine="openvino")):
        assert choice.open_graph(recipe, setup).name == f"{setup.precision}/cpu"


def test_the_server_says_which_graph_judged(start, panel_recipe):
    recipe, server = load_recipe(panel_recipe), start("--precision", "fp32", recipes=panel_recipe)
    answer = server.inspect(recipe.array("golden/0.npy"), "panel").json()
    assert answer["graph"] == "fp32/cpu"
    assert answer["score"] == pytest.approx(recipe.manifest.golden[0].score, rel=2e-3)
    assert "on cpu, in fp32 with " in server.log.read_text()


def test_openvino_reports_no_usage(panel_recipe, tmp_path):
    script = f"""
import pathlib, sys
calls = []
watched = ("socket.", "urllib.", "subprocess.", "os.fork", "os.posix_spawn")
from inspectline_models.choice import Setup, open_graph
from inspectline_models.recipe import load_recipe
sys.addaudithook(lambda event, _: event.startswith(watched) and calls.append(event))
open_graph(load_recipe(pathlib.Path({str(panel_recipe)!r})), Setup("int8", engine="openvino"))
print("openvino" in sys.modules, calls, [name for name in sys.modules if "telemetry" in name])
"""
    home = os.environ | {"HOME": str(tmp_path), "CI": ""}  # it is silent where it finds CI
    assert subprocess.check_output([sys.executable, "-c", script], text=True, env=home) == (
        "True [] []\n"
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("lines", [1, 33, 9000])
def test_strips_of_one_shape_give_a_scan_its_own_map(belt_recipe, lines):
    recipe = load_recipe(belt_recipe)
    scan = recipe.array("golden/0.npy").take(np.arange(lines), 1, mode="wrap")
    whole = Graph(recipe.files[MODEL], None).run(scan, recipe_references(recipe))
    graph = Graph(recipe.files[MODEL], recipe.manifest.line_reach, Setup(engine="openvino"))
    for graph.device in ("cpu", "cuda"):  # which decides how the scan is cut
        cells = graph.run(scan, recipe_references(recipe)).cells
        np.testing.assert_allclose(cells, whole.cells, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("line", [0, 3000, 8999])
def test_a_failure_in_any_strip_fails_the_scan(belt_recipe, line, monkeypatch):
    monkeypatch.setattr(runtime, "usable_cores", lambda: 4)
    recipe = load_recipe(belt_recipe)
    scan = recipe.array("golden/0.npy").take(np.arange(9000), 1, mode="wrap")
    scan[:, line] = 0
    graph = Graph(recipe.files[MODEL], recipe.manifest.line_reach)
    run = graph._session.run
    graph._session.run = lambda inputs: run(inputs if inputs["capture"].all() else {})
    with pytest.raises(InferenceError):
        graph.run(scan, recipe_references(recipe))


@pytest.mark.slow
def test_good_parts_alone_rule_a_coarse_variant_out(tmp_path, train_panels, monkeypatch, capsys):
    monkeypatch.setattr(int8, "_LARGEST_WEIGHT", 1)
    textures(tmp_path / "data", (2, 32, 32), good=20)
    recipe = train_panels(tmp_path / "data", tmp_path / "recipe", variants=True)
    assert [each.precision for each in recipe.manifest.variants] == ["fp16"]
    assert "The int8 variant is left out" in capsys.readouterr().err


@pytest.fixture(scope="module")
def awkward_recipe(made_once, train_panels):
    """The default preset on masked, tiled captures whose counts are near fp16's largest number."""

    def fill(out):
        data, roi = out.with_name("data"), out.with_name("roi.png")
        textures(data, (1, 1000, 24), "uint16", 55_000, good=12)
        Image.fromarray(np.tile(np.arange(24) < 20, (1000, 1))).save(roi)
        train_panels(data, out, 2, roi, BEST, variants=True)

    return made_once("awkward", fill)


@pytest.mark.slow
def test_no_variant_passes_a_defect_beyond_the_ranges_of_training(awkward_recipe):
    recipe = load_recipe(awkward_recipe)
    assert "fp16" in [each.precision for each in recipe.manifest.variants]
    for variant in recipe.manifest.variants:
        graph = choice.open_graph(recipe, INT8 if variant.precision == "int8" else Setup("fp16"))
        for count in (0, 65535):
            capture = recipe.array(recipe.manifest.golden[-1].file)
            capture[:, 700:706, 6:12] = count
            assert graph.run(capture).score > recipe.manifest.threshold


@pytest.mark.slow
def test_every_kind_of_graph_runs_wholly_on_cuda(awkward_recipe, panel_recipe, belt_recipe):
    from no_gpu.placement import HEADERS, PROVIDER

    if not (os.environ.get("REQUIRE_PROGRAMS") or all(map(Path.exists, [PROVIDER, *HEADERS]))):
        pytest.skip("needs onnxruntime-gpu, and the headers of torch's CUDA build")
    script = Path(__file__).with_name("no_gpu") / "placement.py"
    command = [sys.executable, script, awkward_recipe, panel_recipe, belt_recipe]
    graphs = list(map(json.loads, subprocess.check_output(command, text=True).splitlines()))
    assert len(graphs) == 5
    for each in graphs:
        any_length = each["graph"].startswith("belt")
        assert (each["on_cpu"], each["recorded"]) == ([], int(not any_length)), each
        assert each["first_plans"] > each["later_plans"] == 0, each
