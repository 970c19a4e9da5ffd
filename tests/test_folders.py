import json
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from filed import SIZE, SPOT, at, labels, marked, masks, only_spot, photos, stock
from inspectline_models.captures.decode import Capture, Hints
from inspectline_models.errors import UsageError, WrongShapeError
from inspectline_models.judge import Judge
from inspectline_models.manifest import InputSpec
from inspectline_service.cli import app
from inspectline_service.teaching.reviews import clean_label
from inspectline_training.dataset import Part, find_parts
from inspectline_training.evaluation import evaluate
from inspectline_training.folders.found import Filing
from inspectline_training.loading import Loader, survey, usual_spec
from inspectline_training.split import folds_of, split_for_study, split_parts, whole_parts
from support import stub_capture, write_stub_recipe

RGB = InputSpec(channels=3, height=SIZE[0], width=SIZE[1], dtype="uint8")
DAYS = [f"2027-01-0{day}" for day in range(1, 5)]


@pytest.mark.parametrize(
    "name", ["good ", "good_day2", "Good (2)", "pass", "OK - Copy", "goodParts", "i.O.", "2027 ok"]
)
def test_other_names_for_good(tmp_path, name):
    assert set(labels(photos(tmp_path, f"{name}/a.png", "OK/b.png")).values()) == {"good"}


@pytest.mark.parametrize(
    "name",
    [
        "not good",
        "nok",
        "abnormal",
        "mask",
        "solder mask",
        "label",
        "test",
        "images",
        "day 1",
        "dark",
    ],
)
def test_a_class_that_only_sounds_like_something_else_is_a_class(tmp_path, name):
    photos(tmp_path, "good/1.png", f"{name}/2.png", f"{name}/3.png")
    assert Counter(labels(tmp_path).values()) == {"good": 1, name: 2}


@pytest.mark.parametrize("name", ["ok_front", "good but bent", "unsorted", "good/rejects"])
def test_a_doubtful_folder_is_asked_about_until_label_settles_it(tmp_path, name):
    photos(tmp_path, "good/a.png", f"{name}/b.png")
    with pytest.raises(UsageError, match="--label"):
        stock(tmp_path)
    for label in ("good", "bent"):
        assert labels(tmp_path, labels={name: label})[f"{name}/b.png"] == label
    assert list(labels(tmp_path, labels={name: "skip"})) == ["good/a.png"]
    with pytest.raises(UsageError, match="no folder 'typo'"):
        stock(tmp_path, labels={name: "skip", "typo": "good"})


@pytest.mark.parametrize("grey", [False, True])
def test_photos_filed_by_day_are_parts_or_a_question(tmp_path, grey):
    named = photos(
        tmp_path / "a", *(f"good/{DAYS[n // 3]}/IMG_{n}.png" for n in range(12)), grey=grey
    )
    assert len(stock(named).parts) == 12
    counted = photos(
        tmp_path / "b", *(f"good/{day}/{n}.png" for day in DAYS for n in range(3)), grey=grey
    )
    with pytest.raises(UsageError, match="--subfolders parts or --subfolders channels"):
        stock(counted)
    assert len(stock(counted, subfolders="parts").parts) == 12
    assert len(stock(counted, subfolders="channels").parts) == 4
    assert len(stock(counted, spec=RGB).parts) == (4 if grey else 12)


@pytest.mark.parametrize(
    ("pattern", "grey", "step"),
    [
        ("{part}/light{n}.png", False, 0),
        ("A{part}/A{part}_ch{n}.png", True, 0),
        ("part{part}/{n}.png", True, 0),
        ("2027-01-01/{part}/{n}.png", False, 15),
    ],
)
def test_a_folder_of_channels_needs_no_option(tmp_path, pattern, grey, step):
    for part, n in np.ndindex(4, 5):
        name = "good/" + pattern.format(part=part + 10, n=n)
        photos(tmp_path, name, grey=grey, level=60 + step * n + 5 * part)
    assert len(stock(tmp_path).parts) == 4
    assert usual_spec(tmp_path, None).channels == (5 if grey else 15)


@pytest.mark.parametrize(
    "pattern", ["{folder}/{n}.png", "cam{folder}/{n}.png", "{folder}/{folder}{n}{n}.png"]
)
def test_subfolders_that_could_be_either_are_asked_about(tmp_path, pattern):
    names = (pattern.format(folder=folder, n=n) for folder in "abcd" for n in range(5))
    photos(tmp_path / "good", *names, grey=True)
    with pytest.raises(UsageError, match="--subfolders"):
        stock(tmp_path)


def test_a_light_is_no_reference_and_a_stray_file_no_channel(tmp_path):
    lights = ("white", "red", "blue", "dark field")
    photos(
        tmp_path, *(f"good/{part}/{light}.png" for part in "abcd" for light in lights), grey=True
    )
    (tmp_path / "good" / "a" / "settings.bin").write_bytes(b"x")
    contents = stock(tmp_path, subfolders="channels")
    assert (len(contents.parts), contents.references) == (4, {})
    assert [each.name for each in contents.left_out] == [str(tmp_path / "good/a/settings.bin")]
    assert usual_spec(contents, None).channels == 4


def test_classes_inside_a_folder_of_rejects_and_days_above_the_classes(tmp_path):
    expected = {
        f"{day}/{folder}/{n}.png": label
        for day in DAYS[:2]
        for folder, label in (("OK", "good"), ("NG/crack", "crack"), ("NG/lot 7", "NG"))
        for n in range(2)
    }
    assert labels(photos(tmp_path, *expected)) == expected


def test_every_file_is_a_part_a_mask_or_named_as_left_out(tmp_path, capsys):
    photos(
        tmp_path, "good/1.png", "good/dark_frame.png", "dent/1.png", "dent/2.png", "overview.png"
    )
    masks(tmp_path, "masks/Dent/1.PNG", "masks/dent/outline.png", "masks/cut/2.png")
    for name in ("good/notes.txt", "good/1.xmp", "old/recipe.json", "old/golden/0.npy", "lot.xlsx"):
        at(tmp_path / name).write_text("x")
    (tmp_path / "scratch").mkdir()
    (tmp_path / "good" / "again").symlink_to(tmp_path)
    assert len(find_parts(tmp_path, "test")) == 3
    said = capsys.readouterr().err
    assert re.search(r"good +1 part\n +dent +2 parts, 1 with a mask", said)
    assert re.search(r"a mask that fits no capture: masks/cut/2.png, masks/dent/outline.png", said)
    for name in ("dark_frame", "overview", "notes.txt", "1.xmp", "old", "xlsx", "scratch", "again"):
        assert name in said


@pytest.mark.parametrize(
    "name",
    [
        "masks/DENT /a.png",
        "mask/dent/a.png",
        "Ground Truth/dent/a_mask.png",
        "dent_masks/a.png",
        "labels/a.png",
        "dent/masks/a.bmp",
        "dent/a_mask.png",
        "dent/a.png",
        "masks/a.jpg.png",
    ],
)
def test_where_people_put_masks(tmp_path, name):
    masks(photos(tmp_path, "good/a.jpg", "dent/a.jpg"), name)
    assert len(stock(tmp_path).parts) == 2
    assert only_spot(marked(tmp_path), "dent/a.jpg")


def test_a_good_part_with_a_marked_defect_teaches_nothing(tmp_path):
    masks(photos(tmp_path, "good/a.png", "good/b.png"), "masks/good/a.png")
    masks(tmp_path, "masks/good/b.png", marked=SPOT & False)
    assert list(labels(tmp_path)) == ["good/b.png"]
    assert "marks a defect" in stock(tmp_path).left_out[0].why


@pytest.mark.parametrize("top", ["", "Data", "Data/Images"])
def test_visa(tmp_path, top):
    photos(tmp_path / "Data/Images", "Normal/0000.JPG", "Anomaly/000.JPG")
    Image.fromarray(SPOT * np.uint8(2)).save(at(tmp_path / "Data/Masks/Anomaly/000.png"))
    assert sorted(labels(tmp_path / top).values()) == ["Anomaly", "good"]
    (mask,) = marked(tmp_path / top).values()
    assert (mask == SPOT).all()


def test_mvtec_loco_joins_the_masks_of_each_part(tmp_path):
    tests = ["test/logical_anomalies/000.png", "test/logical_anomalies/001.png"]
    photos(tmp_path, "train/good/000.png", "validation/good/000.png", "test/good/000.png", *tests)
    left = np.arange(SIZE[1]) < 14
    for folder in ("ground_truth/logical_anomalies/000", "ground_truth/logical_anomalies/001"):
        masks(tmp_path / folder, "000.png", marked=SPOT & left)
        masks(tmp_path / folder, "001.png", marked=SPOT & ~left)
    assert list(labels(tmp_path, "train")) == ["train/good/000.png", "validation/good/000.png"]
    assert only_spot(marked(tmp_path), *tests)


def test_mvtec_ad_2(tmp_path):
    tests = ["test_public/bad/000_regular.png", "test_public/good/000_regular.png"]
    photos(tmp_path, "train/good/000_regular.png", "test_private/000_regular.png", *tests)
    masks(tmp_path, "test_public/ground_truth/bad/000_regular_mask.png")
    assert list(labels(tmp_path)) == tests
    assert only_spot(marked(tmp_path), tests[0])
    assert [each.why for each in stock(tmp_path).left_out] == ["published without labels"]


def test_a_dark_frame_among_good_parts_is_left_out(tmp_path, capsys):
    photos(tmp_path, *(f"good/{n}.png" for n in range(5)))
    Image.new("RGB", SIZE[::-1], (3, 2, 3)).save(tmp_path / "good" / "9.png")
    found = survey(tmp_path, Loader(RGB))
    assert [part.path.stem for part in found.parts] == list("01234")
    assert len(found.digests) == 5
    assert re.search(r"9\.png is far darker", capsys.readouterr().err)


def test_shots_are_grouped_by_name_or_by_folder(tmp_path):
    names = [f"good/{part}/{part}_{side}.png" for part in ("A1", "A2") for side in "xy"]
    photos(tmp_path, *names, "good/A3/A3_x.png", "dent/A1_z.png")
    by_name = stock(tmp_path, subfolders="parts", same_part=re.compile("(.*)_")).parts
    assert Counter(part.group for part in by_name) == {"a1": 3, "a2": 2, "a3": 1}
    by_folder = stock(tmp_path, same_part="folder").parts
    assert sorted(Counter(part.group or part for part in by_folder).values()) == [1, 1, 2, 2]
    with pytest.raises(UsageError, match="fits no part's name"):
        stock(tmp_path, subfolders="parts", same_part=re.compile("SN"))


def test_a_part_that_the_test_split_shows_is_not_trained_on(tmp_path):
    photos(tmp_path, "train/good/a_1.png", "train/good/b_1.png", "test/good/a_2.png")
    assert list(labels(tmp_path, "train", same_part=re.compile("^."))) == ["train/good/b_1.png"]


@given(st.lists(st.tuples(st.integers(0, 60), st.booleans()), max_size=150), st.integers(0, 9))
def test_shots_of_one_part_never_fall_on_both_sides(shots, seed):
    shots = [(group, False) for group in range(4)] + shots
    parts = [Part(n, "dent" if bad else "good", group=str(g)) for n, (g, bad) in enumerate(shots)]
    for split in (split_for_study(parts, seed), split_parts(parts, seed, 5)):
        fitted = split.good + split.defective
        assert sorted(part.path for part in fitted + split.held_out) == list(range(len(parts)))
        assert not {part.group for part in fitted} & {part.group for part in split.held_out}
    held = [part for part in split.held_out if not part.defective]
    assert min(len(held), len(split.good)) >= 2
    good = whole_parts(held + split.good, 300, 10)
    defects = [part for part in parts if part.defective]
    folds = dict(zip(good + defects, folds_of(good, defects, 10), strict=True))
    assert len({(part.group, fold) for part, fold in folds.items()}) == len(dict(shots))
    assert {part for part in good if folds[part] == 0} <= set(held)


def test_dataset_check_lists_every_problem_and_draws_the_masks(tmp_path):
    data = photos(tmp_path / "data", *(f"good/{n}.png" for n in range(5)), "dent/a.png")
    masks(data, "masks/a.png", "masks/b.png")
    command = ["dataset", "check", str(data), "--sheet", str(tmp_path / "sheet.png")]
    result = CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False)
    found = json.loads(result.stdout)
    assert (found["classes"], found["masks"]) == ({"dent": 1, "good": 5}, {"dent": 1})
    assert [each["file"] for each in found["left_out"]] == [str(data / "masks" / "b.png")]
    assert (np.asarray(Image.open(tmp_path / "sheet.png")) == (255, 40, 40)).all(2).sum() > 100
    for name in ("good/0.png", "dent/cut.png"):
        (data / name).write_bytes(b"")
    result = CliRunner().invoke(app, command)
    assert (result.stdout.count("Problem: "), result.exit_code) == (2, 1)
    assert "3x24x32 uint8" in result.stdout


def test_score_and_evaluate_read_folders_by_the_recipe(tmp_path):
    def run(*words):
        result = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
        return list(map(json.loads, result.stdout.splitlines()))

    write_stub_recipe(tmp_path / "stub")
    data = tmp_path / "data"
    for n in range(6):
        np.save(at(data / "ok_front" / DAYS[n // 3] / f"{n % 3}.npy"), stub_capture(n))
    for n, plane in enumerate(stub_capture(9, defective=True)):
        Image.fromarray(plane).save(at(data / "dent" / "a" / f"{n}.png"))
    lines = run("score", tmp_path / "stub", data)
    assert [line["verdict"] for line in lines] == ["reject"] + ["pass"] * 6
    assert lines[0]["file"] == str(data / "dent" / "a")
    (summary,) = run("evaluate", tmp_path / "stub", data, "--label", "ok_front=good")
    assert (summary["parts"], summary["accuracy"]) == (7, 1)
    (tmp_path / "frame").write_bytes(np.dstack(stub_capture(1)[::-1]).tobytes())
    (line,) = run("score", tmp_path / "stub", tmp_path / "frame", "--packing", "BGR8")
    assert line["score"] == lines[2]["score"]


@pytest.mark.slow
def test_grouped_crops_that_differ_by_a_few_pixels_are_trained_on_and_judged(
    tmp_path, train_panels
):
    rng, data = np.random.default_rng(0), tmp_path / "data"
    for n, label in enumerate(["good"] * 12 + ["dent"]):
        crop = rng.normal(120, 4, (40 + n % 4, 48 - n % 3, 3)).astype(np.uint8)
        np.save(at(data / label / f"{n // 2}_{n % 2}.npy"), crop)
    masks(data, "masks/6_0.png", marked=np.pad(SPOT, ((0, 16), (0, 16))))
    filing = Filing(same_part=re.compile("(.*)_"))
    judge = Judge(train_panels(data, tmp_path / "recipe", steps=1, filing=filing))
    result = evaluate(judge, data, Hints())
    assert all(outcome.score for outcome in result.outcomes)
    assert result.pixels is not None
    samples, _ = judge.check(Capture(np.moveaxis(crop, 2, 0)))
    assert samples.shape == (3, 45, 50)
    assert np.array_equal(samples[:, :40, :48], np.moveaxis(crop, 2, 0))
    with pytest.raises(WrongShapeError, match="up to 7 pixels smaller"):
        judge.check(Capture(samples[:, :37]))


def test_a_reviewers_label_means_what_its_folder_will():
    assert [clean_label(text) for text in ("Good 2", "pass", "not ok")] == [
        "good",
        "good",
        "not ok",
    ]
    with pytest.raises(UsageError, match="name the defect"):
        clean_label("ok but bent")
