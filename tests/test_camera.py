"""Frozen, half-delivered and dimly lit captures never pass, and sound ones are not stopped."""

import itertools

import numpy as np
import pytest

from inspectline_models.captures.decode import Capture, File
from inspectline_models.errors import OverloadedError, UnhealthyCaptureError
from inspectline_models.judge import Judge
from inspectline_models.lamp import LampCheck
from inspectline_models.manifest import InputSpec
from inspectline_models.recipe import load_recipe
from inspectline_models.rows import RowCheck, row_prints
from inspectline_models.runtime import References
from inspectline_service.cli.bench import shots
from inspectline_service.inspection import frames
from inspectline_service.inspection.attempts import RETRY_SECONDS
from inspectline_service.inspection.pipeline import Encoded
from inspectline_service.results import Order
from inspectline_training.health import learn_health
from inspectline_training.simulators.cubes import Camera, render_cube
from inspectline_training.simulators.panels import DEFECT_CLASSES, render_panel
from plant import Plant, said
from products import PRODUCTS, product_named
from support import fresh, tiff_bytes

DARK = 120  # the simulated camera's counts without light


@pytest.fixture
def plant(tmp_path):
    with Plant(tmp_path) as plant:
        yield plant


def test_a_frame_that_came_under_other_ids_is_no_retry_even_after_a_restart(plant):
    frame = fresh()
    answers = [said(plant.inspect(frame, part)) for part in "ABCA"]
    assert answers == ["pass", *["frozen_camera"] * 3]
    assert plant.core.inspector.panel("default").result.verdict == "undecided"
    plant.restart()
    assert {said(plant.inspect(frame, part)) for part in "AD"} == {"frozen_camera"}


def test_a_retry_expires(plant, monkeypatch):
    frame = fresh()
    first = plant.inspect(frame, "A")
    for later, expected in ((RETRY_SECONDS - 1, "pass"), (RETRY_SECONDS + 1, "frozen_camera")):
        monkeypatch.setattr(plant.core.attempts, "_clock", lambda later=later: first.time + later)
        assert said(plant.inspect(frame, "A")) == expected


def test_a_late_retry_neither_counts_again_nor_hides_the_stations_last_frame(plant):
    one, other = fresh(), fresh()
    first = plant.inspect(one, "A")
    plant.inspect(other, "B")
    assert plant.inspect(one, "A") == first
    panel = plant.core.inspector.panel("default")
    assert (panel.counter, panel.result.part) == (2, "B")
    plant.inspect(b"a failed grab", "C")
    assert said(plant.inspect(other, "D")) == "frozen_camera"


@pytest.mark.parametrize("restart", [False, True])
def test_a_frame_that_comes_round_again_from_a_ring_of_buffers_is_undecided(plant, restart):
    ring = [fresh() for _ in range(16)]
    assert {said(plant.inspect(frame, f"A{at}")) for at, frame in enumerate(ring)} == {"pass"}
    if restart:
        plant.restart()
    again = {said(plant.inspect(frame, f"B{at}")) for at, frame in enumerate(ring * 2)}
    assert again == {said(plant.inspect(ring[3], "A3"))} == {"frozen_camera"}
    assert said(plant.inspect(fresh(), "C")) == "pass"


def test_rows_left_in_an_older_buffer_are_found_and_stay_so_for_a_late_retry(plant):
    ring, torn = [fresh() for _ in range(10)], fresh(defective=True)
    torn[:, 8:] = ring[0][:, 8:]  # the defect is in what did not arrive
    for at, frame in enumerate(ring):
        plant.inspect(frame, f"A{at}")
    assert "left over from an earlier" in plant.inspect(torn, "B").failure.detail
    plant.inspect(fresh(), "C")
    assert said(plant.inspect(torn, "B")) == "frozen_camera"


def test_a_parts_older_picture_does_not_undo_its_newer_reject(plant):
    good = fresh()
    answers = [said(plant.inspect(each, "A")) for each in (good, fresh(defective=True), good)]
    assert answers == ["pass", "reject", "frozen_camera"]


def test_a_frame_whose_attempt_had_failed_by_then_still_counts_as_seen(plant):
    inspector, frame = plant.core.inspector, fresh()
    late = inspector.begin(Order("stub", part="A"))
    plant.core.attempts.fail(late)
    assert said(plant.run(inspector.inspect(late, Capture(frame))).result) == "deadline_missed"
    assert said(plant.inspect(frame, "B")) == "frozen_camera"


@pytest.mark.parametrize("cause", ["overloaded", "unknown_recipe"])
def test_a_frame_that_was_refused_unread_passes_its_own_part_but_no_other(plant, cause):
    def refused(body, part):
        if cause == "unknown_recipe":
            return plant.inspect(body, part, recipe="gone")
        attempt, source = inspector.begin(Order("stub", part=part)), Encoded([File("body", body)])
        return plant.run(inspector.fail(attempt, OverloadedError("busy"), source)).result

    inspector, frozen, retried = plant.core.inspector, fresh().tobytes(), fresh().tobytes()
    assert said(refused(frozen, "A")) == said(refused(retried, "B")) == cause
    answers = [said(plant.inspect(*each)) for each in ((retried, "B"), *[(frozen, "C")] * 2)]
    assert answers == ["pass", "frozen_camera", "frozen_camera"]


def test_short_of_memory_the_oldest_rows_go_first_and_whole_repeats_are_still_found(
    plant, monkeypatch
):
    monkeypatch.setattr(frames, "_MOST_PRINT_BYTES", 2 * row_prints(fresh()).nbytes)
    quiet, busy, torn = fresh(), [fresh() for _ in range(6)], fresh()
    plant.inspect(quiet, station="quiet")
    for frame in busy:
        plant.inspect(frame)
    torn[:, 8:] = quiet[:, 8:]
    assert said(plant.inspect(torn, station="quiet")) == "frozen_camera"
    assert said(plant.inspect(busy[0])) == "frozen_camera"
    assert plant.core.inspector._pipeline.steps.frames._bytes == 3 * row_prints(torn).nbytes


def test_the_shots_of_bench_are_not_taken_for_a_frozen_camera(plant):
    bodies = itertools.islice(shots(fresh()), 40)
    assert {said(plant.inspect(bytes(body))) for body in bodies} == {"pass"}


def test_the_same_pixels_without_an_id_are_undecided_whatever_file_holds_them(plant):
    frame = fresh()
    stamps = [f"2027:01:02 10:00:0{second}" for second in range(2)]
    bodies = [frame.tobytes()] * 2 + [tiff_bytes(frame, datetime=stamp) for stamp in stamps]
    first, *others = map(plant.inspect, bodies)
    assert (first.verdict, set(map(said, others))) == ("pass", {"frozen_camera"})
    assert "/v1/recipes/stub/try" in others[0].failure.detail
    assert (others[0].verdict, others[0].failure.status) == ("undecided", 200)
    assert plant.inspect(frame, "A").failure.status == 422


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_frame_that_is_partly_the_one_before_or_repeats_a_row_is_undecided(
    request, tmp_path, name
):
    product = product_named(name, request)
    product.write(tmp_path / "recipes" / name)
    before, half = product.capture(0), product.capture(0).shape[1] // 2
    left_over = [np.s_[:, half:], np.s_[:, 1:], np.s_[1], np.s_[:, 5:8]]
    with Plant(tmp_path) as plant:
        for index, (rows, defective) in enumerate(itertools.product(left_over, (True, False))):
            frame, station = product.capture(1, defective).copy(), f"s{index}"
            frame[rows] = before[rows]
            assert plant.inspect(before, "A", name, station).verdict == "pass"
            for _ in range(2):  # nor as its own retry
                result = plant.inspect(frame, "B", name, station)
                assert said(result) in ("frozen_camera", "unhealthy_capture" * (rows == 1))
        for start in (half, 0):
            frame = product.capture(1).copy()
            frame[:, start:] = frame[:, start : start + 1]
            assert said(plant.inspect(frame, None, name)) == "unhealthy_capture"
            if start:
                detail = plant.inspect(frame, None, name).failure.detail
                assert f"repeats row {half} for {half} rows" in detail


def row_faults(captures, golden=3):
    """How many of the captures after the golden ones, in turn, are stopped."""
    channels, height, width = captures[0].shape
    spec = InputSpec(channels=channels, height=height, width=width, dtype=captures[0].dtype.name)
    check = RowCheck(captures[:golden], spec)
    return sum(
        bool(
            check.repeated(new, row_prints(new))
            or check.stale(new, row_prints(new), [row_prints(old)])
        )
        for old, new in itertools.pairwise(captures[golden:])
    )


def noise(count=12, shape=(2, 60, 75)):
    return list(np.random.default_rng(0).integers(40, 200, (count, *shape), np.uint8))


def test_rows_that_sound_captures_share_do_not_count():
    def with_top(rows):
        return [np.concatenate([np.broadcast_to(rows, (2, 20, 75)), each], 1) for each in noise()]

    comb = np.where(np.arange(75) % 4 < 2, 0, 255).astype(np.uint8)  # a fixture against the light
    banner = noise(13, (2, 20, 75))[-1]
    assert row_faults(with_top(np.uint8(255)), golden=1) == row_faults(with_top(comb), 1) == 0
    assert row_faults(with_top(banner)) == 0
    assert row_faults([each.repeat(8, axis=1) for each in noise()]) == 0  # enlarged
    torn = with_top(banner)
    torn[5][:, 50:] = torn[4][:, 50:]
    assert row_faults(torn) == 1


@pytest.fixture(scope="module")
def belt(request):
    product = product_named("belt", request)
    return Judge(load_recipe(product.folder)), product.good + product.bad


def dimmed(scan, gain):
    grain = np.random.default_rng(0).normal(0, 4, scan.shape)
    return ((scan - float(DARK)) * gain + DARK + grain).round().astype(np.uint16)


@pytest.mark.parametrize("gain", [0.5, 0.3, 0.15, 0])
@pytest.mark.parametrize("lines", [np.s_[:], np.s_[14:], np.s_[10:14]], ids=["all", "half", "few"])
def test_a_scan_under_a_dim_lamp_is_undecided(belt, gain, lines):
    judge, scans = belt
    if lines.stop:  # so short a dip only shows on the belt itself
        scans = [each for each in scans if (each[:, lines].mean(0) < 450).mean(1).min() > 0.4]
    assert scans
    for scan in scans:
        scan = scan.copy()
        scan[:, lines] = dimmed(scan[:, lines], gain)
        with pytest.raises(UnhealthyCaptureError, match=r"lamp is dim|is dark|black frame"):
            judge.check(Capture(scan))


@pytest.mark.parametrize("gain", [0.7, 0.75])
def test_a_slightly_dim_lamp_is_found_too(belt, gain):
    judge, scans = belt
    for scan in scans:
        with pytest.raises(UnhealthyCaptureError, match="lamp is dim"):
            judge.check(Capture(dimmed(scan, gain)))


def test_a_lamp_that_has_faded_too_little_to_stop_a_scan_is_made_up_for(belt):
    judge, scans = belt
    full, faded, as_it_is = np.array(
        [
            (
                judge.run(scan).score,
                judge.run(weak := dimmed(scan, 0.85)).score,
                judge.graph.run(weak, judge.references).score,
            )
            for scan in scans
        ]
    ).T
    assert list(full) == [judge.graph.run(scan, judge.references).score for scan in scans]
    defective = full > judge.recipe.manifest.threshold
    assert np.median((as_it_is / full)[defective]) < 0.88 < np.median((faded / full)[defective])


def test_a_darker_lot_or_a_darker_belt_alone_is_no_dim_lamp(belt):
    judge, scans = belt
    for scan in scans:
        product = scan.mean(0) > 450
        for darker in (product, ~product):
            judge.check(Capture(np.where(darker, dimmed(scan, 0.85), scan)))


def test_a_fresh_white_reference_makes_up_for_an_aged_lamp(belt):
    judge, scans = belt
    own = judge.references
    aged = References(own.dark, own.dark + 0.55 * (own.white - own.dark))
    for scan in scans:
        judge.check(Capture(dimmed(scan, 0.55)), aged)


def scans_of(count, seed, size=(64, 64)):
    rng, camera = np.random.default_rng(seed), Camera(6, size[1])
    return [render_cube(rng, camera, None, size).samples for _ in range(count)]


def lamp_check(scans):
    spec = InputSpec(channels=6, height=64, width=64, dtype="uint16", bands=range(6))
    return LampCheck(learn_health([(each, False) for each in scans], spec), scans[:3], None)


def test_without_references_a_dim_lamp_shows_on_a_bare_a_full_and_a_black_belt():
    scans, rng = scans_of(30, 0), np.random.default_rng(0)
    check, pixels = lamp_check(scans), np.concatenate(scans[:5], 1).reshape(6, -1)
    bare, full = (
        rng.choice(pixels[:, chosen], (64, 64), axis=1)
        for chosen in (pixels[2] < 450, pixels[2] > 1500)
    )
    for scan in (bare, full, scans[9]):
        assert check.fault(scan, None) is None
        assert "lamp is dim" in check.fault(dimmed(scan, 0.5), None)
    restored, _ = check.made_up(dimmed(scans[9], 0.85), None)
    assert restored.mean() == pytest.approx(scans[9].mean(), rel=0.07)
    black = [np.where(each[2] < 450, dimmed(each, 0), each) for each in scans]
    assert lamp_check(black).fault(dimmed(black[9], 0), None) is None  # like a bare one
    assert "lamp is dim" in lamp_check(black).fault(dimmed(black[9], 0.5), None)


@pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_no_simulated_sound_capture_is_stopped(count):
    rng = np.random.default_rng(1)
    defects = itertools.islice(itertools.cycle([None, *DEFECT_CLASSES]), count)
    panels = [render_panel(rng, defect, size=(56, 64)).samples for defect in defects]
    scans, check = scans_of(count, 1), lamp_check(scans_of(30, 0))
    assert row_faults(panels, golden=1) == row_faults(scans, golden=1) == 0
    for scan, lines in itertools.product(scans, (1, 5, 16, 64)):
        assert check.fault(scan[:, :lines], None) is None
