"""Writing simulated parts as a data set of two folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from inspectline_models.arrays import Mask, Samples
from inspectline_models.labels import GOOD
from inspectline_models.staging import whole_folder
from inspectline_training.progress import track


@dataclass(frozen=True)
class Rendered:
    samples: Samples  # (C, H, W)
    mask: Mask | None  # (H, W), for a defective part
    metadata: dict[str, object] = field(default_factory=dict)


def labels_for(good: int, defective: int, classes: Sequence[str]) -> list[str]:
    """Defects come in pairs of one class, so that both folds get every class."""
    return [GOOD] * good + [classes[index // 2 % len(classes)] for index in range(defective)]


def write_capture(path: Path, part: Rendered) -> None:
    metadata = {"axes": "CYX", "source": "simulated", **part.metadata}
    tifffile.imwrite(path, part.samples, photometric="minisblack", metadata=metadata)


def write_folds(out: Path, labels: Sequence[str], render: Callable[[int], Rendered]) -> None:
    """Parts alternate between `fold0` and `fold1`. The folder appears whole or not at all."""
    with whole_folder(out) as staging:
        for index, label in enumerate(track(labels, "Simulating")):
            part, fold = render(index), staging / f"fold{index % 2}"
            name = f"{label}_{index:04d}"
            (fold / label).mkdir(parents=True, exist_ok=True)
            write_capture(fold / label / f"{name}.tif", part)
            if part.mask is not None:
                (fold / "masks").mkdir(exist_ok=True)
                Image.fromarray(part.mask.astype(np.uint8) * 255).save(
                    fold / "masks" / f"{name}.png"
                )
