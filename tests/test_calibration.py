import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from inspectline_models.calibration import Policy, calibrate, rate
from inspectline_training.evaluation import auroc
from inspectline_training.pixel_metrics import PixelTally


def test_no_escape_in_67_defects_still_allows_4_4_percent():
    assert rate(0, 67).high == pytest.approx(0.044, abs=5e-4)
    assert (rate(5, 100).low, rate(5, 100).high) == pytest.approx((0.0164, 0.1128), abs=1e-4)


@pytest.mark.parametrize("held_out", [30, 500])
def test_the_stated_interval_holds_the_true_false_reject_rate(held_out):
    rng = np.random.default_rng(0)
    fresh, covered, rates = rng.gumbel(1, 0.1, 100_000), [], []
    for _ in range(200):
        threshold, stated = calibrate(Policy(0.01), rng.gumbel(1, 0.1, held_out).tolist(), [])
        rates.append((fresh > threshold).mean())
        covered.append(stated.false_rejects.low <= rates[-1] <= stated.false_rejects.high)
    assert np.mean(covered) >= 0.95
    assert 0.003 < np.median(rates) < 0.015
    assert any("too few" in note for note in stated.notes) == (held_out == 30)


@pytest.mark.parametrize(("parts", "strays"), [(6, [4.0]), (110, [2.4]), (110, [2.4, 3.0, 9.0])])
def test_strays_do_not_raise_the_threshold_and_count_as_false_rejects(parts, strays):
    usual = np.random.default_rng(0).gumbel(0.7, 0.12, parts).tolist()
    threshold, stated = calibrate(Policy(), usual + strays, [])
    assert max(usual) <= threshold < 1.25 * calibrate(Policy(), usual, [])[0]
    assert stated.false_rejects.errors == len(strays)
    assert any(f"{len(strays)} of the good parts scored far" in note for note in stated.notes)


def test_strays_use_up_the_false_rejects_that_were_asked_for():
    good = [*np.linspace(0.5, 1, 97), 5.0, 6.0]
    assert calibrate(Policy(0.055), good, [])[1].false_rejects.errors == 5


def test_both_classes_put_the_threshold_in_the_gap():
    threshold, stated = calibrate(Policy(), [1.0, 1.1, 1.2, 1.3], [3.0, 4.0, 6.0])
    assert 1.4 < threshold < 2.8
    assert stated.rule == "both_classes"


def test_fitted_defects_can_lower_the_threshold_but_never_raise_it():
    good = [1.0, 1.1, 1.2, 1.3, 1.4]
    alone = calibrate(Policy(), good, [])[0]
    assert calibrate(Policy(), good, [], fitted=[500.0, 600.0])[0] == alone
    assert calibrate(Policy(), good, [], fitted=[1.6, 1.7])[0] < 1.6 < alone


def test_the_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    masks = rng.random((5, 30, 30)) < 0.1
    maps = rng.lognormal(masks * 1.0).astype("f4")
    tally = PixelTally(threshold=2.0)
    for heatmap, mask in zip(maps, masks, strict=True):
        tally.add(heatmap, mask)
    truth, scores, pixels = masks.ravel(), maps.ravel(), tally.metrics()
    assert pixels.auroc == pytest.approx(roc_auc_score(truth, scores), abs=1e-3)
    assert pixels.average_precision == pytest.approx(
        average_precision_score(truth, scores), abs=2e-3
    )
    assert auroc(scores.round(), truth) == pytest.approx(roc_auc_score(truth, scores.round()))
