"""`inspectline train mcd`."""

from pathlib import Path

import torch

from inspectline_models.errors import UsageError
from inspectline_models.manifest import describe_shape
from inspectline_models.networks.mcd import STRIDE, McdNetwork
from inspectline_models.networks.teacher import Teacher
from inspectline_models.recipe import Recipe, check_destination
from inspectline_training.loading import Loader, read_mask, survey, usual_spec
from inspectline_training.mcd.fitting import Fitter
from inspectline_training.mcd.gradients import network_files
from inspectline_training.mcd.presets import FAST, Preset
from inspectline_training.optimise import prepare_torch
from inspectline_training.packaging import Fitted, Job, package
from inspectline_training.split import split_parts


def train_mcd(
    job: Job, preset: Preset = FAST, teacher_weights: Path | None = None, roi: Path | None = None
) -> Recipe:
    check_destination(job.out, job.overwrite)
    loader, architecture = Loader(usual_spec(job.data, job.layout), job.layout), preset.architecture
    data = survey(job.data, loader)
    shape = loader.spec.own_shapes[0]
    if architecture.plain and min(shape[1:]) < 2 * architecture.strides[-1]:
        raise UsageError(f"captures of {describe_shape(shape)} are too small for this preset")
    region = None if roi is None else read_mask(roi, shape[1:])
    if region is not None and not region.any():
        raise UsageError(f"{roi} is all black: the region of interest is empty")

    teacher = Teacher(architecture.teacher, architecture.strides, teacher_weights)
    device = prepare_torch(job.seed)
    inside = None if region is None else torch.from_numpy(region)[None, None]
    network = McdNetwork(architecture, teacher, shape, inside).to(device)
    split = split_parts(data.parts, job.seed)
    fitter = Fitter(network, preset, loader, split, region, job.seed)
    fitter.fit()
    settings: dict[str, str | int] = {
        "teacher": architecture.teacher,
        "steps": fitter.steps,
        "device": device.type,
    }
    return package(
        job,
        Fitted(
            network, STRIDE, loader, split, data.digests, settings, files=network_files(network)
        ),
    )
