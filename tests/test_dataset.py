import numpy as np
import pytest
from PIL import Image

from inspectline_models.errors import InspectlineError, UsageError
from inspectline_models.recipe import npy_bytes
from inspectline_training.dataset import Part, find_parts
from inspectline_training.loading import Loader, survey, usual_spec
from inspectline_training.split import split_parts
from support import envi_header, stub_capture, tiff_bytes


def write(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(npy_bytes(stub_capture(data)) if isinstance(data, int) else data)
    return root


def good_parts(folder="good"):
    return {f"{folder}/{seed}.npy": seed for seed in range(5)}


def surveyed(root):
    return survey(root, Loader(usual_spec(root, None)))


@pytest.mark.parametrize("good", ["Good", "OK", "normal"])
def test_a_folder_as_people_keep_it(tmp_path, good):
    clutter = dict.fromkeys(
        [f"{good}/Thumbs.db", f"{good}/.DS_Store", f"{good}/notes.txt", "README"], b"x"
    )
    defects = {
        "rayée/é.TIF": tiff_bytes(stub_capture(9)),
        "rayée/cube.raw": stub_capture(8).tobytes(),
    }
    defects["rayée/cube.HDR"] = envi_header((3, 24, 32), "bsq", data_type=1)
    write(tmp_path, good_parts(good) | clutter | defects | {"masks/x": b""})
    Image.new("L", (32, 24), 255).save(tmp_path / "masks" / "é.png")
    parts = {part.path.name: part for part in surveyed(tmp_path).parts}
    assert sorted(part.label for part in parts.values()) == ["good"] * 5 + ["rayée"] * 2
    assert parts["é.TIF"].mask.name == "é.png"


def test_the_mvtec_layout_keeps_its_own_split(tmp_path):
    tests = {"test/good/0.npy": 0, "test/cut/000.npy": 7, "ground_truth/cut/000_mask.png": b""}
    write(tmp_path, good_parts("train/good") | tests)
    assert [part.path.name for part in surveyed(tmp_path).parts] == [
        f"{n}.npy" for n in (1, 2, 3, 4)
    ]
    cut, good = find_parts(tmp_path, "test")
    assert (cut.label, cut.mask.name, good.label) == ("cut", "000_mask.png", "good")


def test_copies_are_reported_and_used_once_and_a_defect_stays_one(tmp_path, capsys):
    copies = {"good/copy.tif": tiff_bytes(stub_capture(1)), "dent/2.npy": 2}
    labels = [part.label for part in surveyed(write(tmp_path, good_parts() | copies)).parts]
    assert sorted(labels) == ["dent"] + ["good"] * 4
    assert capsys.readouterr().err.count("is identical to") == 2


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"good/0.npy": npy_bytes(np.zeros((3, 9, 9), "u1"))}, r"0\.npy: expected 3x24x32"),
        ({"dent/cut.tif": tiff_bytes(stub_capture(9))[:900]}, r"cut\.tif: .*(damaged|cut off)"),
        ({"dent/empty.png": b""}, r"empty\.png"),
        ({"dent/lone.hdr": envi_header((3, 24, 32))}, r"lone\.hdr: .*no data file"),
        ({"dent/a.npy": 8, "masks/a.npy": npy_bytes(np.ones((5, 5), "u1"))}, "a mask of 24x32"),
        ({"dent/a.npy": 8, "cut/a.npy": 9, "masks/a.png": b""}, "masks/CLASS"),
        ({"fold0/good/a.npy": 8}, "a data set of its own"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_wrong_is_named(tmp_path, files, words):
    with pytest.raises(InspectlineError, match=words):
        surveyed(write(tmp_path, good_parts() | files))


def test_good_parts_are_required(tmp_path):
    with pytest.raises(UsageError, match="good/"):
        surveyed(write(tmp_path, good_parts("fine")))


@pytest.mark.parametrize(("good", "defects", "held"), [(4, 0, 2), (60, 20, 12), (1000, 50, 510)])
def test_a_split_holds_each_part_once(good, defects, held):
    parts = [Part(index, "good" if index < good else "dent") for index in range(good + defects)]
    split = split_parts(parts, seed=1)
    assert len(split.held_out) == held
    assert sorted(part.path for part in split.good + split.defective + split.held_out) == list(
        range(len(parts))
    )
    assert split.good == split_parts(parts[:good], seed=1).good
