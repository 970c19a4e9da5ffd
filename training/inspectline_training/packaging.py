"""The last steps of all training: export, verify, calibrate, write."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
from torch import nn

from inspectline_models.arrays import Samples
from inspectline_models.calibration import Policy, calibrate
from inspectline_models.captures.stored import Layout
from inspectline_models.false_alarms import for_scans
from inspectline_models.manifest import Calibration, Golden, HeatmapSpec, Manifest, Variant
from inspectline_models.recipe import MODEL, Recipe, checksums, npy_bytes, write_recipe
from inspectline_models.references import reference_files
from inspectline_models.runtime import Graph
from inspectline_models.trained_on import DIGESTS
from inspectline_training.classes import fit_classes
from inspectline_training.dataset import Part
from inspectline_training.doubts import doubted
from inspectline_training.export import export, graph_inputs, verify
from inspectline_training.folders.found import Filing
from inspectline_training.health import learn_health
from inspectline_training.loading import Loader
from inspectline_training.progress import track
from inspectline_training.split import Split
from inspectline_training.variants.making import Made
from inspectline_training.variants.surgery import OUTPUTS, Surgery
from inspectline_training.variants.trial import HIGHEST_THRESHOLD

_CALM_PARTS = 12
_GOLDEN_BYTES = 16 << 20  # fewer golden inputs are kept of captures too large for three to fit

MakeVariants = Callable[[bytes], list[Made]]  # from the exported graph


@dataclass(frozen=True)
class Job:
    """What `train` is asked, whatever the method."""

    data: Path
    out: Path
    seed: int = 0
    policy: Policy = field(default_factory=Policy)
    layout: Layout | None = None
    overwrite: bool = False
    filing: Filing = field(default_factory=Filing)


@dataclass(frozen=True)
class Evidence:
    """The scores that place the threshold. Good parts' are from fits that did not see them."""

    scores: Mapping[Part, float]
    unseen_defects: bool  # whether that holds for the defects too
    notes: tuple[str, ...] = ()

    def calibrate(self, policy: Policy) -> tuple[float, Calibration]:
        good, defects = (
            [score for part, score in self.scores.items() if part.defective == kind]
            for kind in (False, True)
        )
        unseen, fitted = (defects, []) if self.unseen_defects else ([], defects)
        threshold, stated = calibrate(policy, good, unseen, fitted)
        return threshold, stated.model_copy(update={"notes": stated.notes + self.notes})


@dataclass(frozen=True)
class Fitted:
    network: nn.Module
    stride: int
    loader: Loader
    split: Split
    digests: list[int]
    settings: Mapping[str, str | int]
    sensor_regions: tuple[tuple[int, int], ...] | None = None
    line_reach: int | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    evidence: Evidence | None = None  # None: the graph scores the parts that were held out
    variants: MakeVariants = lambda _: []


def package(job: Job, fitted: Fitted) -> Recipe:
    network, split, spec = fitted.network.cpu().eval(), fitted.split, fitted.loader.spec
    sight = fitted.loader.sight
    example = fitted.loader.samples(split.held_out[0])
    for _ in track([network], "Exporting"):
        exported = export(network, graph_inputs(example, sight.references), spec.bands is not None)
    model = Surgery(exported).finish(OUTPUTS)
    graph = Graph(model, fitted.line_reach)

    @functools.cache
    def measure(part: Part) -> tuple[float, float, int]:
        """The part's score, the usual value of its map, and its lines."""
        output = graph.run(samples := fitted.loader.samples(part), sight.references)
        return sight.within(output).score, float(np.median(output.cells)), samples.shape[1]

    if (evidence := fitted.evidence) is None:
        holds_defects = any(part.defective for part in split.held_out)
        parts = track(split.held_out + ([] if holds_defects else split.defective), "Calibrating")
        evidence = Evidence({part: measure(part)[0] for part in parts}, holds_defects)
    scores, lines = evidence.scores, None
    if fitted.line_reach is not None:
        lines = fmean(measure(part)[2] for part in scores if not part.defective)
    threshold, calibration = evidence.calibrate(for_scans(job.policy, lines))
    backgrounds = [measure(part)[1] for part in split.held_out[:_CALM_PARTS] if not part.defective]

    files = {MODEL: model, DIGESTS: npy_bytes(np.array(fitted.digests, np.uint64))}
    files |= {**reference_files(fitted.loader.references), **fitted.files}
    classes, classifier = fit_classes(
        split, fitted.loader, graph, sight.references, fitted.stride, threshold
    )
    files |= classifier
    nearest = min(scores, key=lambda part: abs(scores[part] - threshold))
    telling = [nearest, max(scores, key=scores.__getitem__), min(scores, key=scores.__getitem__)]
    golden: list[Golden] = []
    sound: list[Samples] = []
    for part in dict.fromkeys(telling):
        samples = fitted.loader.samples(part)
        inputs = graph_inputs(samples, sight.references)
        verify(network, inputs, output := graph.run(samples, sight.references))
        if not golden or (len(golden) + 1) * samples.nbytes <= _GOLDEN_BYTES:
            golden.append(Golden(file=f"golden/{len(golden)}.npy", score=output.score))
            files[golden[-1].file] = npy_bytes(samples)
            sound.append(samples)

    variants = []
    for made in fitted.variants(exported):
        variants.append(_variant(made, sound, threshold))
        files[variants[-1].file] = made.model

    everything = track(split.good + split.defective + split.held_out, "Learning health")
    captures = ((fitted.loader.samples(part), part.defective) for part in everything)
    used = split.good + split.defective + ([] if fitted.evidence is None else split.held_out)
    defects = sum(part.defective for part in used)
    counts = {"good_parts": len(used) - defects, "defective_parts": defects}
    manifest = Manifest(
        method="mcd" if spec.bands is None else "spectral",
        input=spec,
        threshold=threshold,
        review_band=job.policy.review_band,
        calibration=calibration,
        classes=classes,
        doubts=doubted(scores, threshold, job.data),
        heatmap=HeatmapSpec(stride=fitted.stride, calm=float(np.median(backgrounds))),
        health=learn_health(captures, spec),
        line_reach=fitted.line_reach,
        scan_lines=lines,
        sensor_regions=fitted.sensor_regions,
        training={"seed": job.seed, **counts, **fitted.settings},
        golden=tuple(golden),
        variants=tuple(variants),
        files=checksums(files),
    )
    return write_recipe(job.out, manifest, files, job.overwrite)


def _variant(made: Made, golden: list[Samples], threshold: float) -> Variant:
    graph, precision = Graph(made.model, None, made.setup), made.setup.precision
    assert precision != "fp32"
    scores = tuple(graph.run(samples).score for samples in golden)
    return Variant(
        precision=precision,
        file=f"variants/{precision}.onnx",
        golden_scores=scores,
        tolerances=tuple(made.tolerance * max(score, threshold) for score in scores),
        highest_threshold=HIGHEST_THRESHOLD * threshold,
    )
