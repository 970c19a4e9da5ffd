import dataclasses
import json
import os
import re
import shutil

import pytest
from typer.testing import CliRunner

from inspectline_models.engines.cuda import cuda_obstacle
from inspectline_models.errors import UsageError
from inspectline_models.recipe import load_recipe, npy_bytes
from inspectline_service.cli import app
from inspectline_service.settings import Settings
from inspectline_training.reports import bands
from inspectline_training.spectral import study
from inspectline_training.spectral.cubes import Camera
from support import run, stub_capture, write_stub_recipe


def test_from_simulation_to_a_served_verdict_that_score_agrees_with(
    tmp_path, teacher_weights, vit_weights, start
):
    def succeed(*arguments):
        result = run(*arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    succeed("simulate", "panels", "parts", "--good", 20, "--defective", 8, "--size", "32x40")
    summary = succeed(
        *("train", "mcd", "parts/fold0", "--out", "recipes/panel", "--steps", 3),
        *("--teacher-weights", teacher_weights, "--vit-weights", vit_weights),
        *("--false-reject", "0.5%"),
    )
    assert "12x32x40 uint8" in summary
    assert "too few to confirm 0.5%" in summary
    (tmp_path / "junk.tif").write_bytes(b"II*\0junk")
    files = [str(path) for path in sorted(tmp_path.glob("parts/fold1/*/*.tif"))[:3]] + [
        "./junk.tif"
    ]
    lines = list(map(json.loads, succeed("score", "recipes/panel", *files, "--json").splitlines()))
    assert [line["file"] for line in lines] == files
    assert (lines[-1]["score"], lines[-1]["verdict"]) == (None, "undecided")
    server = start()
    for line in lines:
        answer = server.inspect((tmp_path / line["file"]).read_bytes(), "panel").json()
        assert all(answer[key] == line[key] for key in ("threshold", "verdict"))
        # Each times the engines for itself, and their last digits differ.
        assert answer["score"] == (line["score"] and pytest.approx(line["score"], rel=1e-3))


def test_evaluate_prints_json_and_writes_a_self_contained_report(panel_recipe, panels, tmp_path):
    data = shutil.copytree(panels / "fold1", tmp_path / "data")
    (data / "dent").rename(data / "<script>dent")
    report = tmp_path / "report.html"
    summary = json.loads(
        run("evaluate", panel_recipe, data, "--json", "--report", report, "--gradients").stdout
    )
    errors = sum(summary[kind]["errors"] for kind in ("false_rejects", "escapes", "undecided"))
    assert summary["accuracy"] == pytest.approx(1 - errors / 82)
    page = report.read_text()
    assert f"{summary['auroc']:.4f}" in page
    assert "gradient by channel 11" in page
    assert "&lt;script&gt;dent" in page
    assert "<script" not in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}


def test_calibrate_makes_a_new_version_of_the_same_graph(panel_recipe, panels, tmp_path):
    folder = shutil.copytree(panel_recipe, tmp_path / "panel")
    old = load_recipe(folder)
    run("calibrate", folder, panels / "fold1", "--false-reject", "10%", "--review-band", "5%")
    new = load_recipe(folder)
    assert (new.files, new.manifest.review_band) == (old.files, 0.05)
    assert new.manifest.calibration.false_rejects.errors in (4, 5)
    assert load_recipe(tmp_path / ".versions" / "panel" / old.version).manifest == old.manifest
    run("calibrate", folder, "--threshold", 7)
    assert (load_recipe(folder).manifest.threshold, load_recipe(folder).manifest.review_band) == (
        7,
        0.05,
    )
    assert "training did not use" in run("calibrate", folder, panels / "fold0").stderr


def test_the_review_band_is_undecided_with_a_score(tmp_path):
    write_stub_recipe(tmp_path / "stub", threshold=2.1, review_band=0.1)
    (tmp_path / "a.npy").write_bytes(npy_bytes(stub_capture(0, defective=True)))
    line = json.loads(run("score", "stub", "a.npy", "--json", cwd=tmp_path).stdout)
    assert (line["verdict"], line["score"]) == ("undecided", 2.0)


@pytest.mark.parametrize(
    ("data", "words"), [("cubes", "Sensor regions"), ("panels", "Drop from the bottom")]
)
@pytest.mark.slow
def test_the_bands_report(request, tmp_path, monkeypatch, data, words):
    monkeypatch.setattr(study, "DEFAULT", dataclasses.replace(study.DEFAULT, steps=5))
    monkeypatch.setattr(study, "_MOST_BANDS", 3)
    folder = request.getfixturevalue(data) / "fold0"
    result = study.study_bands(folder, None, Camera(), 2, 0)
    bands.write_report(tmp_path / "bands.html", folder, result)
    assert [len(trial.bands) for trial in result.curve] == [
        1,
        2,
        3,
        result.cubes.loader.spec.channels,
    ]
    assert len(set(result.ranking)) == (0 if data == "cubes" else 12)
    assert not set(result.split.held_out) & {*result.split.good, *result.split.defective}
    assert words in (tmp_path / "bands.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("score nowhere a.tif", "not a whole recipe"),
        ("evaluate stub nowhere", "not a folder"),
        ("calibrate stub --false-reject 0.5", "write it with %"),
        ("calibrate stub --threshold nan", "above 0"),
        ("simulate panels stub", "not empty"),
        ("simulate cubes new --size 9", "such as 150x150"),
        ("serve stub --keep-passes 7", "--keep-passes: Input should be less than or equal to 1"),
        ("serve stub --stations a/b", "expected a station"),
        ("backup line.zip", "holds no store"),
        ("serve nowhere --port 0", "not a folder"),
        ("serve stub --port 0 --data stub/recipe.json", "recipe.json"),
    ],
)
def test_a_mistake_gets_one_clear_message(tmp_path, arguments, words):
    write_stub_recipe(tmp_path / "stub")
    result = run(*arguments.split(), cwd=tmp_path)
    assert result.returncode
    assert words in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.skipif(cuda_obstacle() is None, reason="this machine has a GPU")
def test_cuda_never_falls_back_silently(tmp_path):
    write_stub_recipe(tmp_path / "recipes" / "stub")
    result = run(
        "serve",
        "recipes",
        "--port",
        0,
        cwd=tmp_path,
        env=os.environ | {"INSPECTLINE_DEVICE": "cuda"},
    )
    assert result.returncode == 1
    assert "cannot run on CUDA" in result.stderr


def test_every_serve_option_is_a_variable():
    text = "".join(run("serve", "--help").stdout.split())
    for name in Settings.model_fields:
        assert f"INSPECTLINE_{name.upper()}" in text


def test_a_bad_variable_is_named_and_an_option_wins_over_it(monkeypatch, tmp_path):
    monkeypatch.setenv("INSPECTLINE_MAX_QUEUE", "0")
    with pytest.raises(UsageError, match="INSPECTLINE_MAX_QUEUE: Input should be greater than 0"):
        CliRunner().invoke(app, ["doctor", str(tmp_path)], catch_exceptions=False)
    options = ["--max-queue", "1", "--port", "0", "--device", "cpu"]
    assert "GPU: not used" in CliRunner().invoke(app, ["doctor", str(tmp_path), *options]).stdout
    assert re.fullmatch(r"inspectline \d\S+\n", CliRunner().invoke(app, ["--version"]).stdout)
