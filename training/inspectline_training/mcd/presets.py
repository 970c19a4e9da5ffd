"""The default settings, and the paper's."""

from dataclasses import dataclass

from inspectline_models.networks.mcd import Architecture


@dataclass(frozen=True)
class Preset:
    architecture: Architecture
    steps: int | None  # None: the paper's 200 epochs
    batch: int
    learning_rate: float
    betas: tuple[float, float]
    weight_decay: float
    # Real defects repay longer training, which good parts alone do not.
    steps_per_defect: int = 0


FAST = Preset(
    Architecture(
        teacher="resnet18.tv_in1k",
        strides=(4, 8),
        layer_weights=(0.2, 0.8),
        student=(((16, 2), (32, 2), (32, 1)), ((64, 2), (64, 1))),
        blender_width=16,
        blender_kernels=(3, 1, 1),
        plain=False,
        teacher_share=0.5,
    ),
    steps=1000,
    batch=16,
    learning_rate=5e-3,
    betas=(0.9, 0.999),
    weight_decay=0.01,
    steps_per_defect=50,
)

PAPER = Preset(
    Architecture(
        teacher="vgg16.tv_in1k",
        strides=(2, 4, 8, 16),
        layer_weights=(0.0, 1 / 3, 1 / 3, 1 / 3),  # MKD trains on four layers and scores on three
        student=(
            ((16, 1), (16, 1), (16, 2), (128, 1)),
            ((16, 2), (16, 1), (256, 1)),
            ((16, 2), (16, 1), (512, 1)),
            ((16, 2), (16, 1), (512, 1)),
        ),
        blender_width=256,
        blender_kernels=(3, 3, 3),
        plain=True,
    ),
    steps=None,
    batch=64,
    learning_rate=1e-3,
    betas=(0.5, 0.999),
    weight_decay=0.0,
)

PRESETS = {"fast": FAST, "paper": PAPER}
