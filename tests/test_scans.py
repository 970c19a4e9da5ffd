import numpy as np
import pytest
from PIL import Image

from filed import at, labels, stock
from inspectline_models.captures.paths import read_capture
from inspectline_models.errors import BadReferenceError, UsageError, WrongShapeError
from inspectline_training.spectral.cubes import Camera, open_cubes
from inspectline_training.spectral.wavelengths import read_wavelengths
from support import envi_header

SHAPE = (8, 6, 10)


def envi(root, data, level, header=None, offset=0):
    samples = np.random.default_rng(list(data.encode())).normal(level, 3, SHAPE).astype("<u2")
    at(root / data).write_bytes(bytes(offset) + samples.swapaxes(0, 1).tobytes())
    path = root / header if header else (root / data).with_suffix(".hdr")
    path.write_bytes(envi_header(SHAPE, header_offset=offset))
    return samples


def clutter(root, *names):
    for name in names:
        if name.endswith((".png", ".tiff")):
            Image.effect_noise((10, 6), 50).save(at(root / name))
        else:
            at(root / name).write_text("1 2 3")


def specim(folder, lamp=1.0):
    name = folder.name
    for prefix, level in (("DARKREF", 200), ("WHITEREF", 200 + 3000 * lamp), ("WHITEDARKREF", 90)):
        envi(folder, f"capture/{prefix}_{name}.raw", level)
    envi(folder, f"results/REFLECTANCE_{name}.dat", 50)
    clutter(folder, f"{name}.png", "manifest.xml", f"metadata/{name}.xml", f"capture/{name}.log")
    return envi(folder, f"capture/{name}.raw", 200 + 1500 * lamp)


def headwall(folder):
    for name, level in (("darkReference", 200), ("whiteReference", 3200), ("raw_0_rd_rf", 50)):
        envi(folder, name, level)
    clutter(folder, "frameIndex_0.txt", "settings.txt", "rgb.png")
    return envi(folder, "raw_0", 1700 + int(folder.name[-1]))


def hyspex(folder):
    name = f"{folder.name}_VNIR_1800_SN00841_raw"
    envi(folder, f"{name}_rad_float32.img", 50)
    return envi(folder, f"{name}.hyspex", 1700, offset=4181)


def resonon(folder):
    name = f"{folder.name}_Pika_L_1"
    envi(folder, f"{name}-mean.spec", 50, f"{name}-mean.spec.hdr")
    clutter(folder, f"{name}.bil.times", f"{name}.lcf", f"{name}-RGB.tiff")
    return envi(folder, f"{name}.bil", 1700, f"{name}.bil.hdr")


@pytest.mark.parametrize("camera", [specim, headwall, hyspex, resonon])
def test_a_scans_folder_is_one_capture(tmp_path, camera):
    scans = [camera(tmp_path / "good" / f"scan{n}") for n in range(4)]
    assert np.array_equal(read_capture(tmp_path / "good" / "scan0").samples, scans[0])
    cubes, data = open_cubes(tmp_path, None, Camera())
    assert np.array_equal([cubes.loader.read(part)[0] for part in data.parts], scans)
    assert cubes.loader.spec.references == (camera in (specim, headwall))


def test_each_scan_becomes_reflectance_by_its_own_references(tmp_path, capsys):
    for n, lamp in enumerate([1, 0.9, 0.6, 1.2]):
        specim(tmp_path / "good" / f"scan{n}", lamp)
    cubes, data = open_cubes(tmp_path, None, Camera())
    assert "4 dark and 4 white" in capsys.readouterr().err
    means = [float(cubes.load(part)[0].mean()) for part in data.parts]
    assert means == pytest.approx([0.5] * 4, abs=0.002)
    assert open_cubes(tmp_path, None, Camera(references=False))[0].references is None


@pytest.mark.parametrize(
    "names",
    [
        ("good/DARKREF_scan1", "good/WHITEREF_scan1"),
        ("good/scan1_dark", "good/scan1_white"),
        ("good/Dark Current", "good/white-ref"),
        ("dark", "white"),
        ("references/dark", "references/white"),
    ],
)
def test_references_beside_the_scans_are_used_and_are_no_parts(tmp_path, names):
    for n in range(4):
        envi(tmp_path, f"good/scan{n}.raw", 1700)
    for name, level in zip(names, (200, 3200), strict=True):
        envi(tmp_path, f"{name}.raw", level)
    cubes, data = open_cubes(tmp_path, None, Camera())
    means = [float(cubes.load(part)[0].mean()) for part in data.parts]
    assert means == pytest.approx([0.5] * 4, abs=0.002)
    envi(tmp_path, f"{names[1]}.raw", 200)
    with pytest.raises(BadReferenceError, match="--no-references"):
        open_cubes(tmp_path, None, Camera())


def test_a_white_product_is_no_reference_and_a_dark_frame_alone_is_not_used(tmp_path, capsys):
    for name in ("white_1", "white_frame", "dark_field", "whitebait", "darkReference"):
        envi(tmp_path, f"good/{name}.raw", 1700)
    assert len(labels(tmp_path)) == 4
    assert open_cubes(tmp_path, None, Camera())[0].references is None
    assert "no white reference" in capsys.readouterr().err
    with pytest.raises(WrongShapeError, match="one scan in this folder, got 4"):
        read_capture(tmp_path / "good")


def test_a_scan_answers_to_its_folders_name(tmp_path):
    headwall(tmp_path / "NG" / "scan1")
    Image.new("L", (10, 6), 255).save(at(tmp_path / "masks" / "scan1.png"))
    (part,) = stock(tmp_path).parts
    assert (part.label, part.mask.name) == ("NG", "scan1.png")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_wavelengths_in_micrometres_are_converted_and_mixed_units_refused(tmp_path, encoding):
    for n in range(4):
        envi(tmp_path, f"data/good/{n}.raw", 1700)
    camera = Camera(tmp_path / "um.txt")
    camera.wavelengths.write_text("µm\n.9\n0.95\n1\n1.05\n1.1\n1.15\n1.2\n1.25\n", encoding)
    cubes, _ = open_cubes(tmp_path / "data", None, camera)
    assert cubes.loader.spec.wavelengths == tuple(range(900, 1300, 50))
    camera.wavelengths.write_text("900 950 1.000 1.050 1.100 1.150 1.200 1.250", encoding)
    with pytest.raises(UsageError, match="all in nm or all in micrometres"):
        open_cubes(tmp_path / "data", None, camera)


def test_wavelengths_may_be_one_column_of_a_table(tmp_path):
    path = tmp_path / "bands.csv"
    path.write_text('FX17, 4 January\nBand;"Wavelength (nm)";FWHM\n0;900.5;8\n1;950;8\n')
    assert read_wavelengths(path, 2) == (900.5, 950)
    path.write_text(path.read_text().replace("900.5", "900,5"))
    with pytest.raises(UsageError, match="decimal points"):
        read_wavelengths(path, 2)
    path.write_text("Band;Wavelength\n0;900\n1;\n")
    with pytest.raises(UsageError, match="as numbers, got ''"):
        read_wavelengths(path, 2)
