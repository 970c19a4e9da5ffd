import pytest

from inspectline_models.captures.decode import Hints
from inspectline_models.judge import GOLDEN_TOLERANCE, Judge
from inspectline_models.recipe import load_recipe
from inspectline_models.runtime import cuda_obstacle
from inspectline_training.dataset import find_parts

pytestmark = pytest.mark.skipif(cuda_obstacle() is not None, reason="needs a GPU")


@pytest.mark.parametrize(("recipe", "data"), [("panel_recipe", "panels"), ("belt_recipe", "cubes")])
def test_cuda_scores_like_the_cpu(request, recipe, data):
    recipe = load_recipe(request.getfixturevalue(recipe))
    cuda, cpu = Judge(recipe, "cuda"), Judge(recipe, "cpu")
    for part in find_parts(request.getfixturevalue(data) / "fold1", "test"):
        one, other = (judge.judge_path(part.path, Hints()).score for judge in (cuda, cpu))
        assert one == pytest.approx(other, rel=GOLDEN_TOLERANCE)
