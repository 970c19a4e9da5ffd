import dataclasses
import io
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from inspectline_models import runtime
from inspectline_models.captures.decode import Hints
from inspectline_models.errors import BadReferenceError, UsageError
from inspectline_models.judge import Judge
from inspectline_models.recipe import load_recipe, npy_bytes
from inspectline_training.dataset import find_parts
from inspectline_training.evaluation import evaluate
from inspectline_training.packaging import Job
from inspectline_training.simulators.cubes import simulate_cubes
from inspectline_training.simulators.from_rgb import cubes_from_rgb
from inspectline_training.spectral.cubes import Camera, open_cubes
from inspectline_training.spectral.fitting import DEFAULT, PAPER
from inspectline_training.spectral.pixels import Pixels
from inspectline_training.spectral.selection import aligned_units, select
from inspectline_training.spectral.train import train_spectral
from support import Server, envi_header, tiff_bytes

QUICK = dataclasses.replace(DEFAULT, steps=60)


@pytest.fixture(scope="module")
def judge(belt_recipe):
    return Judge(load_recipe(belt_recipe))


@pytest.fixture(scope="module")
def new_materials(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    simulate_cubes(folder, 1, 40, 20, (112, 28, 32), materials=("stone",))
    return folder / "fold0"


@pytest.fixture(scope="module")
def belt(belt_recipe):
    server = Server(belt_recipe.parent, belt_recipe.parent.with_name("belt-data"))
    yield server
    server.kill()


@pytest.fixture(scope="module")
def cube(cubes):
    return tifffile.imread(min((cubes / "fold1" / "good").iterdir()))


def test_cube_labels_suffice_and_a_new_material_is_caught(judge, cubes, new_materials):
    result = evaluate(judge, cubes / "fold1", Hints())
    assert result.auroc > 0.95
    assert result.pixels.peak_on_defect > 0.8
    assert evaluate(judge, new_materials, Hints()).auroc > 0.95


def test_good_cubes_alone_give_a_sensible_recipe(cubes, new_materials, tmp_path):
    shutil.copytree(cubes / "fold0" / "good", tmp_path / "data" / "good")
    recipe = train_spectral(Job(tmp_path / "data", tmp_path / "recipe"), Camera(), 6, QUICK)
    assert np.diff(recipe.manifest.input.bands).min() > 1
    assert evaluate(Judge(recipe), new_materials, Hints()).auroc > 0.95


@pytest.mark.parametrize("selector", ["joint", "fi", "pi"])
def test_only_joint_selection_avoids_bands_that_repeat_each_other(selector):
    rng = np.random.default_rng(0)
    good, defects = rng.normal(size=(2, 600, 8))
    defects[:, 0] += 3.5
    defects[:, 7] += 2
    for spectra in (good, defects):
        spectra[:, 1] = spectra[:, 0] + 0.2 * rng.normal(size=600)
    pixels = Pixels(good, good, defects, np.full(600, 1 / 600), {})
    chosen = select(pixels, aligned_units(tuple(range(8)), 1, good), selector, 2, 0).positions
    assert set(chosen) <= {0, 1, 7}
    if selector != "pi":  # its figures for twins are as good as random
        assert (chosen == [0, 1]) == (selector == "fi")


def test_groups_are_aligned_and_excluded_ranges_stay_out(cubes, tmp_path):
    camera = Camera(exclude=["900-1200", "1600-1700nm"], group=2)
    manifest = train_spectral(Job(cubes / "fold0", tmp_path / "recipe"), camera, 6, QUICK).manifest
    assert all(1200 < each < 1600 for each in manifest.input.band_wavelengths)
    assert all(first % 2 == rows % 2 == 0 for first, rows in manifest.sensor_regions)
    rows = [first + row for first, height in manifest.sensor_regions for row in range(height)]
    assert tuple(rows) == manifest.input.bands
    assert len(rows) == 6


@pytest.mark.parametrize("selector", ["pca", "all"])
def test_the_baselines_read_every_band(cubes, new_materials, tmp_path, selector):
    preset = dataclasses.replace(QUICK, selector=selector)
    recipe = train_spectral(Job(cubes / "fold0", tmp_path / "recipe"), Camera(), 6, preset)
    assert recipe.manifest.input.bands == tuple(range(112))
    assert evaluate(Judge(recipe), new_materials, Hints()).auroc > 0.9


def test_the_papers_road_from_rgb_pictures(tmp_path):
    rng = np.random.default_rng(0)
    for index, folder in enumerate(["train/good"] * 10 + ["test/good"] * 2 + ["test/stain"] * 6):
        picture = rng.integers(90, 110, (32, 32, 3), np.uint8)
        picture[8:20, 8:20, 0] += np.uint8(120 * ("stain" in folder))
        (tmp_path / "rgb" / folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(tmp_path / "rgb" / folder / f"{index}.png")
    cubes_from_rgb(tmp_path / "rgb", tmp_path / "cubes", 0, (16, 16))
    for fold in ("fold0", "fold1"):
        labels = [part.label for part in find_parts(tmp_path / "cubes" / fold, "test")]
        assert labels == ["good"] * 6 + ["stain"] * 3
    preset = dataclasses.replace(PAPER, steps=200, learning_rate=1e-2)
    recipe = train_spectral(
        Job(tmp_path / "cubes" / "fold0", tmp_path / "recipe"), Camera(), 6, preset
    )
    assert recipe.manifest.input.channels == 300
    assert min(recipe.manifest.input.band_wavelengths) > 700  # the stain is red
    assert evaluate(Judge(recipe), tmp_path / "cubes" / "fold1", Hints()).auroc == 1


@pytest.mark.parametrize("text", ["{}", "Wavelength (nm)\r\n{}\r\n\r\n", "\ufeff{}"])
@pytest.mark.parametrize("separator", ["\r\n", ", ", ";"])
def test_a_list_of_wavelengths_as_people_save_it(tmp_path, text, separator):
    for index in range(4):
        (tmp_path / "good").mkdir(exist_ok=True)
        np.save(tmp_path / "good" / f"{index}.npy", np.full((3, 20, 30), 9 + index, np.uint16))
    path = tmp_path / "nm.csv"
    path.write_text(text.format(separator.join(["900.5", "950", "1e3"])), "utf-8", newline="")
    assert open_cubes(tmp_path, None, Camera(path))[0].loader.spec.wavelengths == (900.5, 950, 1000)
    path.write_text(separator.join(["900,5", "950,5", "999,5"]))
    with pytest.raises(UsageError, match="decimal points"):
        open_cubes(tmp_path, None, Camera(path))


def test_swapped_references_stop_training(cubes):
    with pytest.raises(BadReferenceError, match="swapped"):
        open_cubes(
            cubes / "fold0", None, Camera(dark=cubes / "white.tif", white=cubes / "dark.tif")
        )


def test_strips_of_a_long_scan_give_the_map_of_one_pass(judge, cube, monkeypatch):
    scan = np.tile(cube[list(judge.recipe.manifest.input.bands)], (1, 5, 1))
    whole = judge.judge(scan)
    for name in ("_CPU_STRIP_SAMPLES", "_FEWEST_LANE_SAMPLES"):
        monkeypatch.setattr(runtime, name, 1)
    np.testing.assert_allclose(
        judge.judge(scan).anomaly_map.cells, whole.anomaly_map.cells, rtol=1e-4
    )


def test_full_and_selected_bands_give_one_score_in_every_form(belt, cube):
    about = belt.http.get("/v1/recipes/belt").json()
    few = cube[about["bands"]]
    listed = "{" + ", ".join(f"{each:.0f}" for each in about["wavelengths"]) + "}"
    envi = {
        "header": envi_header(few.shape, wavelength=listed),
        "data": few.transpose(1, 0, 2).tobytes(),
    }
    bodies = (cube, few, npy_bytes(few), tiff_bytes(cube))
    answers = [
        *(belt.inspect(each, "belt", station=index) for index, each in enumerate(bodies)),
        belt.inspect(cube.transpose(1, 0, 2), "belt", layout="bil", station="bil"),
        belt.http.post("/v1/recipes/belt/inspect?station=envi", files=envi),
    ]
    for number, plane in enumerate(few):
        last = belt.http.put(f"/v1/recipes/belt/parts/A/channels/{number}", content=plane.tobytes())
    assert len({each.raise_for_status().json()["score"] for each in [*answers, last]}) == 1


@pytest.mark.parametrize("lines", [1, 9, 700])
def test_any_number_of_lines_but_a_raw_body_must_say_so(belt, judge, cube, lines):
    scan = np.tile(cube[list(judge.recipe.manifest.input.bands)], (1, 25, 1))[:, :lines]
    assert "shape=C,H,W" in belt.inspect(scan, "belt").json()["detail"]
    raw = belt.inspect(scan, "belt", shape=f"6,{lines},32", station=f"raw {lines}")
    answer, file = raw.raise_for_status().json(), npy_bytes(scan)
    assert answer["score"] == belt.inspect(file, "belt", station=f"npy {lines}").json()["score"]
    assert Image.open(belt.http.get(answer["heatmap"])).size == (32, lines)


@pytest.mark.parametrize("kept", [0, 1])
def test_a_long_pass_keeps_a_coarser_map_unless_its_capture_is_kept(
    start, belt_recipe, judge, cube, kept
):
    scan = np.tile(cube[list(judge.recipe.manifest.input.bands)], (1, 300, 1))
    server = start("--keep-passes", str(kept), recipes=belt_recipe.parent)
    answer = server.inspect(npy_bytes(scan), "belt").json()
    stored = np.load(io.BytesIO(server.http.get(f"/v1/results/{answer['id']}/heatmap.npy").content))
    assert (answer["verdict"], stored.shape) == ("pass", scan.shape[1:])
    assert stored.max() == pytest.approx(answer["score"])
    assert np.allclose(stored, judge.judge(scan).anomaly_map.cells, rtol=1e-3) == kept


def test_a_scan_on_disk_is_corrected_by_the_references_beside_it(judge, cubes, cube, tmp_path):
    scans = {"": cube} | {
        f"{kind.upper()}REF_": tifffile.imread(cubes / f"{kind}.tif") for kind in ("dark", "white")
    }
    for prefix, counts in scans.items():
        np.save(tmp_path / f"{prefix}scan.npy", ((counts - 120.0) * 0.6 + 120).round().astype("u2"))
    dim = judge.judge_path(tmp_path / "scan.npy", Hints())
    usual = judge.judge(cube[list(judge.recipe.manifest.input.bands)])
    assert dim.score == pytest.approx(usual.score, rel=0.1)


def test_other_wavelengths_are_refused(belt, cube):
    shifted = tiff_bytes(cube, metadata={"wavelengths": np.linspace(907, 1707, 112).tolist()})
    answer = belt.inspect(shifted, "belt").json()
    assert (answer["error"], answer["detail"]) == (
        "wrong_wavelengths",
        "expected 900 nm in band 0, got 907 nm",
    )


def test_fresh_references_undo_a_change_of_lamp_and_outlast_a_restart(
    start, belt_recipe, cubes, cube
):
    def yellowed(counts):
        gains = np.linspace(0.7, 1.05, len(counts))[:, None, None]
        return ((counts - 120.0) * gains + 120).round().astype(np.uint16)

    def put(kind, scan):
        return server.http.put(f"/v1/recipes/belt/references/{kind}", content=npy_bytes(scan))

    server, white = start(recipes=belt_recipe.parent), tifffile.imread(cubes / "white.tif")
    before = server.inspect(cube, "belt").json()
    assert server.inspect(yellowed(cube), "belt").json()["verdict"] != "pass"
    for bad, words in (
        (np.minimum(white * 2, 4095), "saturated"),
        (white[:, :, :30], "expected"),
        (white // 40, "no brighter"),
    ):
        response = put("white", bad)
        assert (response.status_code, response.json()["error"]) == (422, "bad_reference")
        assert words in response.json()["detail"]
    key = put("white", yellowed(white)).json()["references"]
    server.kill()
    server = start(recipes=belt_recipe.parent)
    after = server.inspect(yellowed(cube), "belt", station="again").json()
    assert (before["references"], after["references"]) == (None, key)
    assert after["score"] == pytest.approx(before["score"], rel=0.1)
    both = {kind: (cubes / f"{kind}.tif").read_bytes() for kind in ("dark", "white")}
    server.http.put("/v1/recipes/belt/references", files=both).raise_for_status()
    assert server.inspect(cube, "belt", station="anew").json()["score"] == before["score"]
