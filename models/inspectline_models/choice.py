"""Choosing a recipe's fastest graph among those that give their golden scores on this machine."""

import logging
import time
from collections.abc import Iterable

from inspectline_models.engines import Allowed, Device, Processor
from inspectline_models.engines.cuda import cuda_obstacle
from inspectline_models.errors import InferenceError, RecipeError
from inspectline_models.manifest import Precision, Variant
from inspectline_models.recipe import MODEL, Recipe
from inspectline_models.references import recipe_references
from inspectline_models.runtime import Graph, Setup

GOLDEN_TOLERANCE = 2e-3  # of the reference's scores, relative
_INSTANT_SECONDS = 3e-4  # a graph this quick has nothing to gain
_TIMED_RUNS, _TIMED_SECONDS = 7, 0.3
# Scores differ a little between graphs, so chance in timing must not decide. OpenVINO is taken if
# its time is under this share of onnxruntime's.
_ENOUGH = {"fp32": 0.8, "int8": 1.5}
log = logging.getLogger(__name__)


def _variant(recipe: Recipe, precision: Precision) -> Variant | None:
    return next((each for each in recipe.manifest.variants if each.precision == precision), None)


def replay(recipe: Recipe, graph: Graph) -> None:
    """Raises unless the graph gives its golden scores."""
    manifest, variant = recipe.manifest, _variant(recipe, graph.setup.precision)
    references = recipe_references(recipe)
    for index, golden in enumerate(manifest.golden):
        score = graph.run(recipe.array(golden.file), references).score
        expected = variant.golden_scores[index] if variant else golden.score
        allowed = variant.tolerances[index] if variant else GOLDEN_TOLERANCE * expected
        if abs(score - expected) > allowed:
            raise InferenceError(
                f"recipe {recipe.name} scores {golden.file} {score:.5g} on "
                f"{graph.describe()}, but {expected:.5g} when it was trained"
            )


def open_graph(recipe: Recipe, setup: Setup, crowd: int = 1) -> Graph:
    """Warm, and through its golden replay. A missing cuDNN only shows at the first run."""
    variant = _variant(recipe, setup.precision)
    model = recipe.files[variant.file if variant else MODEL]
    graph = Graph(model, recipe.manifest.line_reach, setup, crowd)
    replay(recipe, graph)
    if graph.device == "cuda-graph":
        replay(recipe, graph)  # it is recorded in the first runs, and only then replayed
    return graph


def choose(recipe: Recipe, device: Device, allowed: Allowed = "auto") -> Graph:
    def setups(reduced: Precision) -> list[Precision]:
        usable = allowed == "auto" and reduced in recipe.manifest.precisions
        return [reduced, "fp32"] if usable else ["fp32"]

    if device != "cpu":
        processor: Processor = "cuda" if device == "auto" else device
        found = cuda_obstacle() or _first(recipe, (Setup(p, processor) for p in setups("fp16")))
        if isinstance(found, Graph):
            return found
        if device != "auto":
            raise RecipeError(f"{recipe.name} cannot run on CUDA: {found}")
        log.info("recipe %s does not use CUDA: %s", recipe.name, found)
    # The reference always has to pass: it shows that the recipe itself is sound.
    reference, precisions = open_graph(recipe, Setup()), setups("int8")
    seconds = _seconds(recipe, reference)
    if seconds < _INSTANT_SECONDS and precisions == ["fp32"]:
        return reference
    del reference  # both at once would double the memory of a large capture
    rival = _first(recipe, (Setup(each, "cpu", "openvino") for each in precisions))
    if (
        isinstance(rival, Graph)
        and _seconds(recipe, rival) < _ENOUGH[rival.setup.precision] * seconds
    ):
        return rival
    del rival
    return open_graph(recipe, Setup())


def for_crowd(recipe: Recipe, graph: Graph, crowd: int) -> Graph:
    """For several runs at a time. If that cannot be compiled, `graph` itself does them."""
    found = _first(recipe, [graph.setup], crowd)
    return found if isinstance(found, Graph) else graph


def _first(recipe: Recipe, setups: Iterable[Setup], crowd: int = 1) -> Graph | str:
    """The first that works, or why the last does not."""
    cause = ""
    for setup in setups:
        try:
            return open_graph(recipe, setup, crowd)
        except (RecipeError, InferenceError) as error:
            cause = str(error)
            log.info("%s is not used with %s: %s", setup.precision, setup.engine, cause)
    return cause


def _seconds(recipe: Recipe, graph: Graph) -> float:
    """The quickest of a few runs, which other work on the machine disturbs least."""
    samples, references = recipe.array(recipe.manifest.golden[0].file), recipe_references(recipe)
    times: list[float] = []
    while len(times) < _TIMED_RUNS and sum(times) < _TIMED_SECONDS:
        start = time.perf_counter()
        graph.run(samples, references)
        times.append(time.perf_counter() - start)
    return min(times)
