import base64
import contextlib
import io
import itertools
import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from filed import SIZE, SPOT, at, labels, marked, only_spot, photos, stock
from inspectline_models.errors import UsageError
from inspectline_training.marks import shapes
from inspectline_training.marks.annotations import read_annotations
from inspectline_training.marks.coco import unpack_runs
from inspectline_training.marks.masks import read_mask, read_region

CORNERS = [9, 5, 20, 5, 20, 12, 9, 12]
FRACTIONS = " ".join(str(each / SIZE[1 - at % 2]) for at, each in enumerate(CORNERS))


def paint(ground, colour, dtype=np.uint8):
    return np.where(SPOT[..., None], colour, ground).astype(dtype).squeeze()


def picture(ground, colour):
    return Image.fromarray(paint(ground, colour))


def indexed(*palette):
    mask = picture([0], [1])
    mask.putpalette(palette)
    return mask


def through_jpeg(mask):
    mask.save(stream := io.BytesIO(), "JPEG")
    return Image.open(stream)


MASKS = {
    "1 bit.png": Image.fromarray(SPOT).save,
    "1 bit.bmp": Image.fromarray(SPOT).save,
    "white is zero.tif": lambda path: tifffile.imwrite(path, ~SPOT, photometric="miniswhite"),
    "class 1.png": picture([0], [1]).save,
    "black on white.png": picture([255], [0]).save,
    "hidden white.png": picture([255, 255, 255, 0], [255] * 4).save,
    "hidden white.tif": picture([255, 255, 255, 0], [255] * 4).save,
    "black on clear.png": picture([0, 0], [0, 255]).save,
    "faint red on clear.png": picture([0] * 4, [255, 0, 0, 90]).save,
    "half opaque.png": picture([0, 0, 0, 128], [255, 0, 0, 128]).save,
    "palette.png": indexed(20, 90, 200, 250, 40, 40).save,
    "palette.tif": indexed(20, 90, 200, 0, 0, 0).save,
    "palette with clear.png": lambda path: indexed(*[255] * 6).save(path, transparency=0),
    "palette with clear.gif": lambda path: indexed(*[9] * 6).save(path, transparency=0),
    "white.jpg": picture([0], [255]).save,
    "black on white.jpg": picture([255], [0]).save,
    "jpeg.tif": lambda path: picture([0], [255]).save(path, compression="jpeg"),
    "once a jpeg.png": through_jpeg(picture([0], [255])).save,
    "floats.npy": lambda path: np.save(path, paint([0], [1], float)),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_is_its_painted_area(tmp_path, name):
    MASKS[name](tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name, SIZE), SPOT)


def test_classes_keep_their_faint_levels_and_a_region_keeps_its_hole(tmp_path):
    levels = paint([0], [255])
    levels[5], levels[6] = SPOT[5] * 1, SPOT[6] * 2
    Image.fromarray(levels).save(tmp_path / "classes.png")
    assert np.array_equal(read_mask(tmp_path / "classes.png", SIZE), SPOT)
    picture([255], [0]).save(tmp_path / "roi.png")
    assert np.array_equal(read_region(tmp_path / "roi.png", SIZE), ~SPOT)
    Image.new("RGBA", SIZE[::-1], (255, 255, 255, 0)).save(tmp_path / "clear.png")
    assert not read_mask(tmp_path / "clear.png", SIZE).any()


def runs(mask):
    first, *rest = (len(list(run)) for _, run in itertools.groupby([False, *mask.ravel()]))
    return [first - 1, *rest]


def pack_runs(counts):
    letters = ""
    for index, count in enumerate(counts):
        value, more = count - (counts[index - 2] if index > 2 else 0), True
        while more:
            code, value = value & 31, value >> 5
            more = value != (-1 if code & 16 else 0)
            letters += chr(48 + code + 32 * more)
    return letters


def labelme(kind, points, label="dent", **more):
    shape = {"label": label, "shape_type": kind, "points": points, **more}
    return json.dumps(
        {"shapes": [shape], "imagePath": "old.png", "imageHeight": 24, "imageWidth": 32}
    )


def coco(name="dent/a.png", **annotation):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": name, "height": 24, "width": 32}],
            "annotations": [{"image_id": 7, "category_id": 1, **annotation}],
            "categories": [{"id": 1, "name": "dent"}],
        }
    )


def cvat(shape, name="dent/a.png"):
    image = f'<image id="0" name="{name}" width="32" height="24">{shape}</image>'
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n{image}\n</annotations>'


def patch_png():
    Image.fromarray(SPOT[4:13, 8:21]).save(stream := io.BytesIO(), "PNG")
    return base64.b64encode(stream.getvalue()).decode()


CVAT_RUNS = ", ".join(map(str, runs(SPOT[5:12, 8:20])))
BOX = '<box label="dent" xtl="9" ytl="5" xbr="20" ybr="12"/>'
ANNOTATIONS = [
    ("dent/a.json", labelme("rectangle", [[19, 11], [9, 5]])),
    ("annotations/a.json", labelme("polygon", [[9, 5], [19, 5], [19, 11], [9, 11]])),
    ("masks/dent/a.json", labelme("mask", [[8, 4], [20, 12]], mask=patch_png())),
    ("coco.json", coco(segmentation=[CORNERS])),
    (
        "annotations/instances.json",
        coco("C:\\shots\\dent\\a.png", segmentation=[], bbox=[9, 5, 11, 7]),
    ),
    (
        "dent/_annotations.coco.json",
        coco("a.png", segmentation={"size": SIZE, "counts": runs(SPOT.T)}),
    ),
    ("coco.json", coco("a.png", segmentation={"size": SIZE, "counts": pack_runs(runs(SPOT.T))})),
    ("annotations.xml", cvat(BOX)),
    ("annotations.xml", cvat('<box xtl="11" ytl="3" xbr="18" ybr="14" rotation="90"/>')),
    ("annotations.xml", cvat('<polygon label="dent" points="9,5;20,5;20,12;9,12"/>')),
    (
        "annotations.xml",
        cvat(f'<mask left="8" top="5" width="12" height="7" rle="{CVAT_RUNS}"/>'),
    ),
    (
        "dent/a.xml",
        "<annotation><object><name>dent</name><bndbox><xmin>10</xmin><ymin>6</ymin>"
        "<xmax>20</xmax><ymax>12</ymax></bndbox></object></annotation>",
    ),
    ("dent/a.txt", f"0 {14.5 / 32} {8.5 / 24} {11 / 32} {7 / 24}\n\n"),
    ("labels/dent/a.txt", f"3 {FRACTIONS}\n".replace(".", ",")),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), ANNOTATIONS, ids=[name for name, _ in ANNOTATIONS])
def test_annotations_serve_as_masks(tmp_path, name, text, encoding):
    photos(tmp_path, "good/a.png", "dent/a.png")
    at(tmp_path / name).write_text(text, encoding, newline="\r\n")
    assert only_spot(marked(tmp_path), "dent/a.png")
    assert (len(stock(tmp_path).parts), stock(tmp_path).left_out) == (2, [])


@pytest.mark.parametrize(
    ("name", "text", "inside", "outside"),
    [
        ("a.json", labelme("circle", [[16, 12], [16, 18]]), (12, 21), (17, 21)),
        ("a.json", labelme("linestrip", [[2, 3], [28, 3]]), (3, 15), (15, 15)),
        ("a.json", labelme("point", [[6, 20]]), (20, 6), (6, 20)),
        (
            "a.xml",
            cvat('<ellipse cx="16" cy="12" rx="12" ry="2" rotation="45"/>'),
            (18, 22),
            (5, 22),
        ),
        ("a.txt", "0 0.5 0.5 0.001 0.001", (11, 15), (5, 5)),
    ],
    ids=["circle", "line", "point", "turned ellipse", "speck"],
)
def test_other_shapes(tmp_path, name, text, inside, outside):
    (tmp_path / name).write_text(text)
    mask = read_mask(tuple(read_annotations(tmp_path / name, {})), SIZE)
    assert (mask[inside], mask[outside]) == (True, False)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("dent/a.json", labelme("rectangle", [[9, 5], [19, 11]])[:-9], "a.json: "),
        ("dent/a.json", labelme("cuboid", [[9, 5]]), "'cuboid' are not read"),
        ("dent/a.json", labelme("point", [[9, 5]]).replace("24", "48"), "annotated at 48x32"),
        ("coco.json", coco(segmentation={"size": SIZE, "counts": [5, 5]}), "add up to 10"),
        ("coco.json", coco(bbox=[1, 1, 1, float("nan")]), r"annotations\.0\.bbox"),
        ("annotations.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("dent/a.txt", "0 14 8 11 7", "line 1: .* fractions"),
    ],
    ids=lambda value: value if len(value) < 24 else "",
)
def test_a_bad_annotation_is_named(tmp_path, name, text, words):
    at(photos(tmp_path, "good/b.png", "dent/a.png") / name).write_text(text)
    with pytest.raises(UsageError, match=words):
        marked(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [("all.json", ""), ("all.xml", "\0" * 9), ("all.json", '{"images": [{"file_name": "a.pn')],
)
def test_an_export_that_is_empty_or_cut_off_makes_no_defect_good(tmp_path, name, text):
    photos(tmp_path / "images", "a.png", "b.png")
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=name):
        stock(tmp_path, unmarked="good")


def test_an_export_with_no_class_folders_takes_its_classes_from_the_annotations(tmp_path):
    photos(tmp_path / "images", "train/a.png", "train/b.png", "train/c.png", "val/a.png")
    (tmp_path / "data.yaml").write_text("names:\n  0: dent\n  1: ok\n  2: cut\n")
    for name, kind in (("train/a", 0), ("train/b", 1), ("val/a", 2)):
        at(tmp_path / f"labels/{name}.txt").write_text(f"{kind} {FRACTIONS}")
    with pytest.raises(UsageError, match=r"c\.png .* --unmarked good or --unmarked skip"):
        stock(tmp_path)
    assert list(labels(tmp_path, "train", unmarked="good").values()) == ["dent", "good", "good"]
    assert list(labels(tmp_path, "train", unmarked="skip").values()) == ["dent", "good"]
    assert labels(tmp_path, unmarked="skip") == {"images/val/a.png": "cut"}
    (tmp_path / "labels/train/c (1).txt").write_text(f"0 {FRACTIONS}")
    with pytest.raises(UsageError, match="fits no capture, so --unmarked good could"):
        stock(tmp_path, unmarked="good")


def test_labelmes_path_tells_photos_of_one_name_apart(tmp_path):
    photos(tmp_path, "good/a.png", "dent/a.png", "cut/a.png")
    text = labelme("rectangle", [[9, 5], [19, 11]])
    at(tmp_path / "annotations/a.json").write_text(text)
    with pytest.raises(UsageError, match="fits both"):
        stock(tmp_path)
    (tmp_path / "annotations/a.json").write_text(text.replace("old.png", r"..\\cut\\a.png"))
    assert only_spot(marked(tmp_path), "cut/a.png")


def test_an_annotation_of_a_photo_that_is_not_there_is_named(tmp_path):
    (photos(tmp_path, "good/b.png", "dent/a.png") / "all.xml").write_text(cvat(BOX, "dent/z.png"))
    assert "fits no capture: all.xml (dent/z.png)" in stock(tmp_path).describe()


@given(st.lists(st.integers(0, 10**7), max_size=9))
def test_cocos_code_for_run_lengths_round_trips(counts):
    assert unpack_runs(pack_runs(counts)) == counts


@given(st.lists(st.tuples(st.integers(-9, 40), st.integers(-9, 30)), min_size=3, max_size=7))
def test_a_polygon_covers_the_pixels_whose_centres_it_holds(points):
    from matplotlib.path import Path

    corners = np.array(points) * [1.0001, 1] + [0.013, 0.027]  # so that no centre is on an edge
    centres = np.stack(np.meshgrid(np.arange(32), np.arange(24)), -1).reshape(-1, 2) + 0.5
    expected = Path(corners).contains_points(centres).reshape(SIZE)
    shapes.polygon(corners)(mask := np.zeros(SIZE, bool))
    assert np.array_equal(mask, expected) or not expected.any()


@given(st.sampled_from(ANNOTATIONS), st.floats(0, 1), st.text('0189-e.,;"[]{}<> n', max_size=3))
def test_a_mutated_annotation_gives_a_mask_or_one_error(tmp_path_factory, annotation, share, typed):
    name, text = annotation
    path, cut = tmp_path_factory.getbasetemp() / name.rpartition("/")[2], int(share * len(text))
    path.write_text(text[:cut] + typed + text[cut + 1 :])
    with contextlib.suppress(UsageError):
        assert read_mask(tuple(read_annotations(path, {}) or ()), SIZE).shape == SIZE
