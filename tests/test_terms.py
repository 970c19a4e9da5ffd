"""The detector's terms and their fusion, on made-up features."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from inspectline_models.calibration import Policy, calibrate
from inspectline_models.networks.gaussian import Gaussian
from inspectline_models.networks.memory import Memory
from inspectline_models.networks.novelty import Novelty
from inspectline_models.networks.picture import Picture, spread_over
from inspectline_training.evaluation import auroc
from inspectline_training.mcd.fusing import as_if_unseen, fit_fusion
from inspectline_training.mcd.heads import fit_heads
from inspectline_training.mcd.presets import BEST

NAMES = ["student", "shade", "vit.whitened", "vit.whole", "vit.patch_head"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def ranking(scores, defective):
    return auroc(scores.numpy(), defective.numpy())


def test_the_gaussian_gives_the_mahalanobis_distance_with_fewer_parts_than_elements():
    good, fresh = torch.randn(20, 50) * torch.linspace(0.1, 3, 50), torch.randn(5, 50)
    gaussian = Gaussian(ridge=0.01, most_axes=99)
    gaussian.fit(good)
    covariance, centred = good.T.cov(), fresh - good.mean(0)
    ridge = 0.01 * covariance.trace()
    squares = (centred @ (covariance + ridge * torch.eye(50)).inverse() * centred).sum(1)
    torch.testing.assert_close(gaussian(fresh).square().sum(1), ridge * squares, rtol=1e-3, atol=0)


@pytest.mark.parametrize("shots", [1, 4])
def test_a_left_out_map_is_as_high_as_a_fresh_parts_however_many_shots_it_has(shots):
    def captures(parts):
        own = torch.randn(parts, 8, 12, 12).repeat_interleave(shots, 0)
        return own + 0.1 * torch.randn_like(own)

    novelty = Novelty(8, (12, 12))
    left_out = novelty.fit(list(captures(5).split(1)), np.arange(5 * shots).reshape(5, -1).tolist())
    fitted, fresh = torch.cat(left_out).mean(), novelty(captures(20)).mean()
    assert float(fitted / fresh) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("metric", ["whitened", "angle"])
def test_a_small_memory_keeps_a_patch_that_one_good_part_shows_once(metric):
    features, (rare, foreign) = 1 + 0.1 * torch.randn(40, 32, 8, 8), 2 * torch.randn(2, 32)
    features[7, :, 3, 3] = rare
    memory = Memory(metric, size=64)
    memory.fit(memory.patches(features).flatten(0, 1))
    fresh = 1 + 0.1 * torch.randn(1, 32, 8, 8)
    fresh[0, :, 0, 1], fresh[0, :, 5, 6] = rare, foreign
    distances = memory(fresh)[0, 0]
    assert distances[0, 1] < distances.median() < distances[5, 6] / 4


@pytest.mark.parametrize("strength", [0, 5])
def test_heads_score_each_part_as_if_they_had_not_seen_it(strength):
    def parts():
        features = 5 + torch.randn(120, 96, 4, 4)
        features[80:, :6, 1, 2] += strength
        return features, 0.01 * torch.randn(120, 1, 4, 4)

    (features, distances), defective = parts(), torch.arange(120) >= 80
    anywhere, folds = torch.ones(120, 16, dtype=torch.bool), torch.arange(120) % 10
    heads, left_out = fit_heads(features, distances.flatten(1), anywhere, defective, folds)
    for name, term in heads(*parts()).items():
        fresh = ranking(term.score, defective)
        assert ranking(left_out[name], defective) == pytest.approx(fresh, abs=0.2)
        assert fresh > 0.75 if strength else ranking(left_out[name], defective) < 0.65
        assert abs(term.score[:80].mean() - left_out[name][:80].mean()) < term.score[:80].std()
    assert ranking(heads(features, distances)["mean_head"].score, defective) > 0.9


def terms(count, **shifts):
    """Good parts' terms, which share a third of their variance, moved by standard deviations."""
    noise = (torch.randn(count) + 2**0.5 * torch.randn(len(NAMES), count)) / 3**0.5
    moved = [shifts.get(name.split(".")[-1], 0) for name in NAMES]
    return 0.1 * (noise + torch.tensor(moved)[:, None])


def fused(good, defects):
    values = torch.cat([good, defects], 1)
    defective = torch.arange(values.shape[1]) >= good.shape[1]
    return fit_fusion(dict(zip(NAMES, values, strict=True)), defective)


@pytest.fixture(scope="module")
def fusions():
    """From good parts alone, and with a kind of defect that only the head sees."""
    torch.manual_seed(0)
    good = terms(150)
    return good, fused(good, terms(0)), fused(good, terms(40, patch_head=5))


def test_defects_help_their_own_kind_and_an_unseen_kind_is_still_rejected(fusions):
    good, alone, taught = fusions
    fresh, defective = terms(2000), torch.arange(4000) >= 2000
    known = torch.cat([fresh, terms(2000, patch_head=5)], 1)
    assert ranking(alone.score(known), defective) < 0.6
    assert ranking(taught.score(known), defective) > 0.99
    defects = taught.score(terms(40, patch_head=5)).tolist()
    threshold, _ = calibrate(Policy(), taught.score(good).tolist(), defects)
    assert (taught.score(fresh) > threshold).float().mean() < 0.02
    for unseen in (terms(500, whitened=6, whole=4), terms(500, shade=9), terms(500, student=9)):
        assert (taught.score(unseen) > threshold).float().mean() > 0.95


def test_defects_that_teach_nothing_cost_other_kinds_little(fusions):
    good, alone, _ = fusions
    other = torch.cat([terms(3000), terms(3000, whitened=2, whole=2)], 1)
    before, after = (
        ranking(each.score(other), torch.arange(6000) >= 3000)
        for each in (alone, fused(good, terms(3)))
    )
    assert after > before - 0.02


@given(
    st.lists(st.floats(-14, 14), min_size=len(NAMES), max_size=len(NAMES)),
    st.integers(0, len(NAMES) - 1),
    st.floats(0, 10),
)
def test_more_evidence_never_lowers_the_score(fusions, values, which, more):
    pair = torch.tensor([values, values]).T.clone()
    pair[which, 1] += more
    for fusion in fusions[1:]:
        before, after = fusion.score(pair)
        assert 0 <= before * (1 - 1e-5) <= after < np.inf


def test_a_term_that_is_not_a_number_gives_no_score(fusions):
    values = terms(len(NAMES)).fill_diagonal_(np.nan)
    assert fusions[2].score(values).isnan().all()


def test_the_students_own_parts_are_never_scored_kindlier_than_those_it_spared():
    scores = torch.tensor([1.0, 1.1, 3.0, 2.0, 2.0, 9.0, 4.0, 5.0, 5.0])
    seen, defective = torch.tensor([1, 1, 1, 0, 0, 1, 1, 0, 0]) > 0, torch.arange(9) >= 5
    assert as_if_unseen(scores, seen, defective).tolist() == [2, 2, 3, 2, 2, 5, 4, 5, 5]


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_the_picture_is_the_same_at_any_bit_depth(channels):
    good, pictures = 100 + 20 * torch.randn(4, channels, 8, 8), []
    for gain in (1, 256, 1e-4):
        picture = Picture(channels)
        picture.fit(gain * good)
        pictures.append(picture(gain * good))
    assert pictures[0].shape[1] == (3 if channels == 3 else 1)
    for other in pictures[1:]:
        torch.testing.assert_close(other, pictures[0], rtol=0, atol=1e-4)


def test_a_views_cell_lands_where_it_lies_in_the_capture():
    cells = torch.zeros(1, 1, 4, 5)
    cells[0, 0, 1, 3] = 1  # centred 48 rows and 112 columns into the box
    spread = spread_over(cells, (slice(16, 144), slice(40, 200)), (25, 30), 8)[0, 0]
    assert divmod(int(spread.argmax()), 30) == ((16 + 48) // 8, (40 + 112) // 8)


@given(st.integers(1, 70_000), st.integers(1, 70_000))
def test_the_views_stay_small_whatever_the_capture(height, width):
    for plan in BEST.views:
        rows, columns = plan.size_for((height, width))
        assert 0 < rows * columns <= 1.15 * plan.sides[1] ** 2
