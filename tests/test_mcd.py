import dataclasses
import itertools

import numpy as np
import pytest
import safetensors.torch
import tifffile
import timm
import torch
from PIL import Image

from inspectline_models.captures.decode import Capture, File, Hints
from inspectline_models.choice import open_graph
from inspectline_models.errors import NotFiniteError, RecipeError, UsageError
from inspectline_models.judge import Judge
from inspectline_models.networks import tiling
from inspectline_models.networks.mcd import McdNetwork
from inspectline_models.networks.teacher import Teacher
from inspectline_models.recipe import load_recipe
from inspectline_models.runtime import Setup
from inspectline_models.verdict import Verdict
from inspectline_training import packaging
from inspectline_training.evaluation import evaluate
from inspectline_training.mcd.gradients import gradient_maps, load_network
from inspectline_training.mcd.losses import whole_image_loss
from inspectline_training.mcd.presets import BEST, FAST, PAPER
from inspectline_training.mcd.train import Weights, train_mcd

each_preset = pytest.mark.parametrize(
    "preset", [pytest.param(FAST, id="fast"), pytest.param(BEST, id="best", marks=pytest.mark.slow)]
)


def textures(folder, shape, dtype="uint8", level=100, good=6, defective=0):
    """Noise, with a speck of 3x3 pixels on the defective ones. Gives the specks' corners."""
    rng, corners = np.random.default_rng(len(folder.name)), []
    for index in range(good + defective):
        capture = level * rng.normal(1, 0.03, shape)
        if index >= good:
            corners.append(rng.integers(4, np.array(shape[1:]) - 7))
            capture[
                :, corners[-1][0] : corners[-1][0] + 3, corners[-1][1] : corners[-1][1] + 3
            ] *= 0.3
        path = folder / ("good" if index < good else "speck") / f"{index:03d}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(
            path, capture.astype(dtype), photometric="minisblack", metadata={"axes": "CYX"}
        )
    return corners


def test_it_learns_to_tell_defects_from_look_alikes(panel_recipe, panels):
    result = evaluate(Judge(load_recipe(panel_recipe)), panels / "fold1", Hints())
    assert result.auroc > 0.85
    assert result.pixels.peak_on_defect > 0.7


def test_the_threshold_comes_from_every_part_as_if_it_were_fresh(panel_recipe, panels):
    recipe = load_recipe(panel_recipe)
    calibration, training = recipe.manifest.calibration, recipe.manifest.training
    assert (len(calibration.good_scores), len(calibration.defect_scores)) == (50, 32)
    assert (training["good_parts"], training["defective_parts"]) == (50, 32)
    result = evaluate(Judge(recipe), panels / "fold0", Hints())
    flattered = [each.score for each in result.outcomes if not each.part.defective]
    assert np.mean(flattered) < np.mean(calibration.good_scores)
    assert "82 of these captures were used in training" in result.notes[-1]
    assert b"inspectline_models" not in recipe.files["model.onnx"]  # no paths or stack traces


@pytest.mark.slow
def test_a_seed_repeats_the_recipe_and_an_old_one_is_kept(tmp_path, train_panels):
    textures(tmp_path / "data", (2, 24, 24), defective=2)
    first = train_panels(tmp_path / "data", tmp_path / "part", seed=3)
    with pytest.raises(UsageError, match="--overwrite"):
        train_panels(tmp_path / "data", tmp_path / "part")
    assert train_panels(tmp_path / "data", tmp_path / "twin", seed=3).version == first.version
    second = train_panels(tmp_path / "data", tmp_path / "part", seed=4, overwrite=True)
    assert second.version != first.version
    assert load_recipe(tmp_path / ".versions" / "part" / first.version).version == first.version
    with pytest.raises(UsageError, match="not a recipe"):
        train_panels(tmp_path / "data", tmp_path / "data", overwrite=True)


@pytest.mark.parametrize(
    ("shape", "dtype", "level"),
    [((1, 33, 47), "uint16", 50_000), ((3, 40, 9), "float32", 1e-3), ((5, 3, 70), "int16", -9000)],
)
@each_preset
def test_any_channels_size_and_depth(tmp_path, train_panels, shape, dtype, level, preset):
    textures(tmp_path / "data", shape, dtype, level)
    judge = Judge(train_panels(tmp_path / "data", tmp_path / "recipe", preset=preset))
    capture = tifffile.imread(tmp_path / "data" / "good" / "000.tif").reshape(shape)
    calm = judge.judge(judge.check(judge.decode([File("f", capture.tobytes())], Hints()))[0])
    marked = capture.copy()
    marked[:, 1:3, 4:8] = 0.3 * level
    assert judge.judge(marked).score > 1.5 * calm.score
    assert calm.anomaly_map.pixels().shape == shape[1:]
    wilds = (5, -5, 1e6, -1e12, 1e15, 3e38) if dtype == "float32" else ()
    for wild, engine in itertools.product(wilds, ("onnxruntime", "openvino")):
        capture[1, 20, 5] = wild  # the larger would overflow inside the graph
        if abs(wild) > 10:
            with pytest.raises(NotFiniteError):
                judge.check(Capture(capture))
        else:
            judge.graph = open_graph(judge.recipe, Setup(engine=engine))
            assert judge.judge(capture).verdict is Verdict.REJECT


def test_no_recipe_appears_if_the_graph_disagrees_with_torch(tmp_path, train_panels, monkeypatch):
    def export_then_drift(network, *arguments):
        model = export(network, *arguments)
        network.fusion.usual -= 0.1
        return model

    export = packaging.export
    monkeypatch.setattr(packaging, "export", export_then_drift)
    textures(tmp_path / "data", (1, 16, 16))
    with pytest.raises(RecipeError, match="disagrees with torch"):
        train_panels(tmp_path / "data", tmp_path / "out" / "recipe")
    assert not list((tmp_path / "out").iterdir())


@torch.no_grad()
def test_tiles_leave_no_seams(teacher_weights, monkeypatch):
    teacher = Teacher("resnet18", FAST.architecture.strides, teacher_weights)
    network = McdNetwork(FAST.architecture, teacher, (2, 421, 533)).eval()
    capture = 10 * torch.randn(1, 2, 421, 533)
    whole = network.evidence(capture)
    monkeypatch.setattr(tiling, "TILE", 160)
    for one, other in zip(whole, network.evidence(capture), strict=True):
        torch.testing.assert_close(one, other, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_specks_in_long_captures_are_found_without_masks(tmp_path, train_panels):
    textures(tmp_path / "train", (1, 1100, 48), good=10, defective=3)
    corners = textures(tmp_path / "test", (1, 1100, 48), good=4, defective=4)
    judge = Judge(train_panels(tmp_path / "train", tmp_path / "recipe", steps=40))
    assert evaluate(judge, tmp_path / "test", Hints()).auroc == 1
    for corner, path in zip(corners, sorted((tmp_path / "test" / "speck").iterdir()), strict=True):
        heatmap = judge.judge_path(path, Hints()).anomaly_map.pixels()
        assert np.abs(np.unravel_index(heatmap.argmax(), heatmap.shape) - corner).max() <= 16


@pytest.mark.slow
def test_pixels_outside_the_region_of_interest_have_no_effect(tmp_path, train_panels):
    textures(tmp_path / "data", (2, 48, 48))
    Image.fromarray(np.tile(np.arange(48) < 24, (48, 1))).save(tmp_path / "roi.png")
    judge = Judge(train_panels(tmp_path / "data", tmp_path / "recipe", roi=tmp_path / "roi.png"))
    capture = tifffile.imread(tmp_path / "data" / "good" / "000.tif")
    calm = judge.judge(capture)
    capture[:, :, 24:] = 255
    assert judge.judge(capture).score == calm.score
    assert not calm.anomaly_map.pixels()[:, 42:].any()
    capture[:, 20:24, 10:14] = 255
    assert judge.judge(capture).score > 1.5 * calm.score


def test_the_kept_student_is_the_trained_one_and_gives_gradients(panel_recipe, panels):
    network = load_network(load_recipe(panel_recipe))
    captures = [
        [tifffile.imread(path) for path in sorted((panels / "fold1" / label).iterdir())]
        for label in ("good", "particle")
    ]
    good, particles = (network(torch.tensor(np.stack(each)))[0] for each in captures)
    assert particles.median() > 1.5 * good.median()
    capture = captures[1][0]
    maps = gradient_maps(network, capture)
    assert maps.shape == capture.shape
    assert maps.max() > 5 * np.median(maps)


def test_the_papers_push_is_bounded():
    teacher = torch.ones(1, 4, 2, 2)
    near, far, further = (
        whole_image_loss([(teacher, teacher * factor)], torch.tensor([True]))
        for factor in (1.5, 3, 300)
    )
    assert near > far == pytest.approx(further.item(), abs=1e-5)


@pytest.mark.slow
def test_the_papers_sizes_are_a_preset_of_the_same_code(tmp_path):
    weights = tmp_path / "vgg16.safetensors"
    safetensors.torch.save_file(timm.create_model("vgg16").half().state_dict(), weights)
    textures(tmp_path / "data", (4, 37, 45), defective=2)
    job = packaging.Job(tmp_path / "data", tmp_path / "recipe")
    recipe = train_mcd(job, dataclasses.replace(PAPER, steps=2, batch=4), Weights(weights))
    weights.unlink()
    assert Judge(recipe).judge(recipe.array("golden/0.npy")).anomaly_map.cells.shape == (5, 6)


def test_a_teacher_that_cannot_be_loaded_is_explained(tmp_path):
    (tmp_path / "junk.safetensors").write_bytes(b"junk")
    with pytest.raises(UsageError, match=r"cannot load .*junk"):
        Teacher("resnet18", (4, 8), tmp_path / "junk.safetensors")
    with pytest.raises(UsageError, match="not a timm model"):
        Teacher("resnet19", (4, 8))
