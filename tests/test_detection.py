"""What trained recipes catch and what they say of themselves, on simulated parts."""

import re

import numpy as np
import pytest
from PIL import Image, ImageDraw

from inspectline_models.calibration import CONFUSED
from inspectline_models.captures.decode import Hints
from inspectline_models.judge import Judge
from inspectline_models.recipe import load_recipe
from inspectline_models.verdict import Verdict
from inspectline_service.cli.summary import print_recipe
from inspectline_training.evaluation import evaluate
from inspectline_training.mcd import crossfit
from inspectline_training.simulators.changes import CHANGES, changed
from support import run


def key(rng, side, fault=None):
    """(3, side, side): a brass key with two teeth, at any angle, place and exposure."""
    picture = Image.new("RGB", (256, 256), (190, 195, 200))
    draw, brass = ImageDraw.Draw(picture), (170, 120, 40)
    draw.ellipse((40, 90, 116, 166), brass)
    draw.rectangle((100, 112, 215, 144), brass)
    for left in (165, 200)[: 1 if fault == "tooth" else 2]:
        draw.rectangle((left, 140, left + 15, 170), brass)
    shift = tuple(rng.uniform(-8, 8, 2))
    picture = picture.rotate(rng.uniform(0, 360), translate=shift, fillcolor=(190, 195, 200))
    pixels = np.asarray(picture.resize((side, side), Image.Resampling.BOX)) * rng.normal(1, 0.02)
    return (pixels + rng.normal(0, 2, pixels.shape)).round().astype("u1").transpose(2, 0, 1)


def keys(folder, side, seed, **counts):
    rng = np.random.default_rng(seed)
    for label, count in counts.items():
        (folder / label).mkdir(parents=True)
        for index in range(count):
            pixels = key(rng, side, label).transpose(1, 2, 0)
            Image.fromarray(pixels).save(folder / label / f"{index}.png")
    return folder


def rejected(judge, captures):
    return np.mean([judge.judge(each).verdict is Verdict.REJECT for each in captures])


@pytest.fixture(scope="module")
def key_recipe(made_once, train_panels):
    """From good parts alone, and more of them than are kept for fitting."""

    def fill(out):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(crossfit, "_MOST_GOOD", 100)
            train_panels(keys(out.with_name("data"), 64, 0, good=120), out)

    return load_recipe(made_once("key", fill))


# An erased feature takes a pretrained teacher to see, so the slow test tries that.
@pytest.mark.parametrize("change", [each for each in CHANGES if each != "erased"])
def test_nothing_plain_passes_on_a_part_that_turns(key_recipe, change):
    rng = np.random.default_rng(1)
    captures = [changed(key(rng, 64), change, rng) for _ in range(40)]
    assert rejected(Judge(key_recipe), captures) >= 0.95


def test_every_part_counts_for_the_threshold_and_it_holds_on_fresh_ones(key_recipe):
    calibration, rng = key_recipe.manifest.calibration, np.random.default_rng(2)
    assert len(calibration.good_scores) == key_recipe.manifest.training["good_parts"] == 120
    judge, fresh = Judge(key_recipe), [key(rng, 64) for _ in range(400)]
    assert rejected(judge, fresh) <= calibration.false_rejects.high
    usual = np.median([judge.judge(each).score for each in fresh])
    assert usual == pytest.approx(np.median(calibration.good_scores), rel=0.1)


def test_the_stated_strength_of_a_shadow_is_caught_and_a_far_fainter_one_is_not(key_recipe):
    stated = re.search(r"a broad shadow from (\d+)%", key_recipe.manifest.calibration.notes[-1])
    judge, rng = Judge(key_recipe), np.random.default_rng(3)
    shadow = np.exp(-((np.hypot(*np.mgrid[-32:32, -32:32]) / 64 / 0.3) ** 2)) * int(stated[1]) / 100
    caught, faint = (
        rejected(
            judge, [(key(rng, 64) * (1 - by * shadow)).round().astype("u1") for _ in range(30)]
        )
        for by in (1, 0.2)
    )
    assert caught >= 0.7 > 0.3 > faint


@pytest.mark.slow
@pytest.mark.slow
def test_a_defect_among_the_good_parts_lets_no_others_like_it_pass(tmp_path, train_panels):
    data, rng = keys(tmp_path / "data", 64, 0, good=40), np.random.default_rng(4)
    stray = changed(key(rng, 64), "blot", np.random.default_rng(0))
    Image.fromarray(stray.transpose(1, 2, 0)).save(data / "good" / "stray.png")
    recipe = train_panels(data, tmp_path / "key", variants=True)
    assert recipe.manifest.doubts[0].file == "good/stray.png"
    assert recipe.manifest.calibration.false_rejects.errors == 1
    blotted = [changed(key(rng, 64), "blot", np.random.default_rng(0)) for _ in range(20)]
    assert rejected(Judge(recipe), [stray, *blotted]) == 1


@pytest.mark.slow
def test_a_light_may_drift_a_little_further_than_in_training(tmp_path, train_panels):
    rng, colour = np.random.default_rng(0), np.array([170, 120, 70])[:, None, None]

    def plates(gains, count=30):
        return [
            rng.normal(colour * gains, 4, (3, 48, 64)).round().astype("u1") for _ in range(count)
        ]

    (tmp_path / "data" / "good").mkdir(parents=True)
    for index, plate in enumerate(plates(1, 60)):
        Image.fromarray(plate.transpose(1, 2, 0)).save(tmp_path / "data" / "good" / f"{index}.png")
    judge = Judge(train_panels(tmp_path / "data", tmp_path / "recipe"))
    assert rejected(judge, plates(0.975) + plates(1.025)) < 0.05
    assert rejected(judge, plates(0.85) + plates(np.array([1, 0.93, 1])[:, None, None])) == 1


@pytest.mark.slow
def test_a_recipe_that_cannot_tell_its_classes_apart_says_so_first(
    tmp_path, train_panels, panel_recipe, capsys
):
    data = keys(tmp_path / "data", 24, 0, good=30, mislabelled=12)
    print_recipe(train_panels(data, tmp_path / "recipe"), tmp_path)
    first = capsys.readouterr().out.splitlines()[0]
    assert first.startswith(f"WARNING: {CONFUSED}")
    assert "Check that the labels are right" in first
    print_recipe(load_recipe(panel_recipe), tmp_path)
    assert CONFUSED not in capsys.readouterr().out


@pytest.mark.slow
def test_the_default_learns_a_turning_part_from_good_ones_and_weights_on_disk(
    tmp_path, monkeypatch
):
    from huggingface_hub import hf_hub_download

    resnet, vit = (
        hf_hub_download(f"timm/{name}", "model.safetensors")
        for name in ("resnet18.tv_in1k", "vit_small_patch14_reg4_dinov2.lvd142m")
    )
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    command = ["train", "mcd", keys(tmp_path / "train", 96, 0, good=60), "--out", tmp_path / "key"]
    command += ["--steps", 20, "--teacher-weights", resnet]
    assert "with no internet, pass --vit-weights FILE" in run(*command).stderr
    assert "Painted defects were rejected" in run(*command, "--vit-weights", vit).stdout
    test = keys(tmp_path / "test", 96, 1, good=40, tooth=20)
    judge, rng = Judge(load_recipe(tmp_path / "key")), np.random.default_rng(2)
    result = evaluate(judge, test, Hints())
    assert result.auroc > 0.9
    assert result.false_rejects.errors <= 2
    for change in CHANGES:
        captures = [changed(key(rng, 96), change, rng) for _ in range(20)]
        assert rejected(judge, captures) >= 0.95, change
