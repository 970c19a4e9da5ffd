"""An endless belt, in this process."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import inspectline
from belts import LINES, WIDTH, chunks, simulated_belt, touches
from inspectline_models import belt as belt_module
from inspectline_models.calibration import Policy
from inspectline_models.captures.decode import Hints
from inspectline_models.errors import UsageError
from inspectline_models.false_alarms import false_alarms, for_scans, stated_false_alarms
from inspectline_training.recalibration import recalibrate
from support import write_stub_recipe

MATERIALS = ["pet", None, "stone", "polyethylene", "wood", None] * 2


@pytest.fixture(scope="module")
def recipe(belt_recipe):
    return inspectline.load(belt_recipe, device="cpu")


@pytest.fixture(scope="module")
def scan(recipe):
    return simulated_belt(recipe.manifest.input.bands, MATERIALS)[0]


def run(recipe, scan, cuts):
    belt, pieces = recipe.belt(), chunks(scan, cuts)
    return [belt.inspect(chunk, first, last=first == pieces[-1][0]) for first, chunk in pieces]


def found(results):
    regions = [region for result in results for region in result.regions]
    return sorted((each.y, each.x, each.height, each.width, each.area_px or 0) for each in regions)


@pytest.fixture(scope="module")
def uncut(recipe, scan):
    return run(recipe, scan, [])[0]


@settings(max_examples=15)
@given(st.sets(st.integers(1, LINES * len(MATERIALS) - 1), max_size=40))
@example(1)
@example(8)
@example({254, 255, 256, 257, 258, 259})
def test_the_same_bodies_are_found_however_the_belt_is_cut(recipe, scan, uncut, cuts):
    results = run(recipe, scan, cuts)
    assert found(results) == found([uncut])
    assert [line for each in results for line in each.lines] == list(range(scan.shape[1]))
    hot = (uncut.heatmap > recipe.threshold).any(1)
    for result in results:
        assert result.passed == (not hot[result.lines].any() and not result.regions)


def test_no_chunk_under_a_sound_lamp_is_taken_for_a_faded_one(recipe):
    scan, judge = simulated_belt(recipe.manifest.input.bands, MATERIALS * 2, 1)[0], recipe.judge
    windows = (scan[:, at : at + lines] for lines in (12, 24, 33) for at in range(scan.shape[1]))
    assert {judge._lamp.strength(each, judge.references) for each in windows} == {1}


def test_a_belt_has_the_map_of_a_whole_scan(recipe, scan, uncut):
    np.testing.assert_allclose(uncut.heatmap, recipe.inspect(scan).heatmap, rtol=1e-4)


def test_every_body_is_reported_where_it_lies(recipe):
    scan, bodies = simulated_belt(recipe.manifest.input.bands, ["stone"] * 29, 1)
    (result,) = run(recipe, scan, [])
    assert all(any(touches(region, body) for region in result.regions) for body in bodies)
    assert result.region_count == len(result.regions) > 16


def test_a_stripe_is_reported_in_pieces_and_memory_stays_flat(recipe, scan, monkeypatch):
    monkeypatch.setattr(belt_module, "_LONG_LINES", 32)
    striped, belt, sizes = scan.copy(), recipe.belt(), []
    striped[2, :, 10] += 900
    for first, chunk in chunks(striped, 7):
        assert not belt.inspect(chunk, first).passed
        sizes.append(belt._tail.held.shape[1])
    assert max(sizes) <= 2 * 32 + 9
    whole = found(run(recipe, striped, []))
    assert whole == found(run(recipe, striped, 7))
    lines = {
        y + row for y, x, height, width, _ in whole if x <= 10 < x + width for row in range(height)
    }
    assert lines == set(range(scan.shape[1]))


def test_missing_lines_are_undecided_and_an_open_body_is_not_lost(recipe, scan, uncut):
    body = min((each for each in uncut.regions if each.height > 2), key=lambda each: each.y)
    cut, belt = body.y + 4, recipe.belt()
    first = belt.inspect(scan[:, :cut], 0)
    assert (first.verdict, first.regions) == ("reject", ())
    gap = belt.inspect(scan[:, 40:50], 40)
    assert (gap.verdict, gap.error, gap.lines) == ("undecided", "missing_lines", range(cut - 2, 48))
    assert gap.detail == f"lines {cut} to 39 are missing"
    assert [each.y < cut for each in gap.regions] == [True]
    assert belt.inspect(scan[:, cut:40], cut).error == "lines_out_of_order"
    assert belt.inspect(scan[:3, 50:54], 50).error == "wrong_shape"
    assert belt.inspect(scan[:, 50:54], 50).lines == range(48, 52)
    assert recipe.belt().inspect(scan[:, 40:50], 40).detail == "lines 0 to 39 are missing"


@pytest.mark.parametrize("fault", ["dim", "stalled"])
def test_short_chunks_do_not_hide_a_fault_that_shows_over_many_lines(recipe, fault):
    scan = simulated_belt(recipe.manifest.input.bands, [None] * 4)[0]
    if fault == "dim":
        scan[:, 20:80] = (scan[:, 20:80] - 120.0) * 0.55 + 120
    else:
        scan[:, 20:80] = scan[:, 20:21]
    results = run(recipe, scan, 1)
    assert {each.error for each in results[52:80]} == {"unhealthy_capture"}
    assert {each.error for each in results[-2:]} == {None}
    assert [line for each in results for line in each.lines] == list(range(4 * LINES))


def test_only_a_spectral_recipe_has_a_belt(tmp_path):
    write_stub_recipe(tmp_path / "stub")
    with pytest.raises(UsageError, match="spectral"):
        inspectline.load(tmp_path / "stub").belt()


def test_a_rate_of_false_alarms_holds_for_another_length():
    """Lines whose scores are independent: calibrated on 50, and counted on a belt."""
    from inspectline_models.calibration import calibrate

    rng = np.random.default_rng(0)
    scans = rng.lognormal(size=(4000, 50)).max(1).tolist()
    threshold, _ = calibrate(for_scans(Policy(false_alarms=2), 50), scans, [])
    counted = false_alarms(int((rng.lognormal(size=500_000) > threshold).sum()), 500_000)
    assert counted.per_thousand_lines == pytest.approx(2, rel=0.15)
    assert counted.low < counted.per_thousand_lines < counted.high
    assert false_alarms(0, 1000).high == pytest.approx(3, abs=0.01)
    with pytest.raises(UsageError, match="shorter scans"):
        for_scans(Policy(false_alarms=2), 5000)


def test_a_recipe_states_its_false_alarms_for_the_scans_that_calibrated_it(recipe, tmp_path):
    stated = stated_false_alarms(recipe.manifest)
    assert stated.lines == LINES * len(recipe.manifest.calibration.good_scores)
    (tmp_path / "good").mkdir()
    for seed in range(6):
        scan = simulated_belt(recipe.manifest.input.bands, [None] * 2, seed)[0]
        np.save(tmp_path / "good" / f"{seed}.npy", scan)
    new = recalibrate(recipe.stored, tmp_path, Policy(false_alarms=10), Hints(), False)
    assert new.manifest.calibration.target == pytest.approx(1 - np.exp(-10 * 2 * LINES / 1000))
    stated = stated_false_alarms(new.manifest)
    counted = inspectline.evaluate(inspectline.Recipe(new), tmp_path).false_alarms
    assert (stated.lines, stated.alarms) == (counted.lines, 3) == (12 * LINES, 3)
    assert 3 <= counted.alarms < WIDTH
