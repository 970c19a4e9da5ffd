"""Finding the labelled captures in a data set's folder."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from inspectline_models.captures.paths import IMAGE_SUFFIXES, envi_partner, visible
from inspectline_models.errors import UsageError
from inspectline_models.labels import GOOD, GOOD_NAMES, MASK_FOLDERS

_SIDECARS = {".txt", ".csv", ".json", ".xml", ".md", ".log", ".yaml", ".yml", ".ini", ".sta"}


@dataclass(frozen=True)
class Part:
    path: Path
    label: str  # GOOD or the defect class
    mask: Path | None = None

    @property
    def defective(self) -> bool:
        return self.label != GOOD


def _folders(root: Path) -> dict[str, Path]:
    return {entry.name.lower(): entry for entry in visible(root) if entry.is_dir()}


def has_own_split(root: Path) -> bool:
    """Whether `root` has the MVTec AD layout."""
    folders = _folders(root)
    return {"train", "test"} <= folders.keys() and not GOOD_NAMES & folders.keys()


def find_parts(root: Path, use: Literal["train", "test"]) -> list[Part]:
    """Every part under `root`; in the MVTec AD layout, those of the split for `use`."""
    if not root.is_dir():
        raise UsageError(f"the data set {root} is not a folder")
    home = _folders(root)[use] if has_own_split(root) else root
    parts = []
    for folder in visible(home):
        name = folder.name.lower()
        if folder.is_dir() and name not in MASK_FOLDERS:
            if GOOD_NAMES & _folders(folder).keys():
                raise UsageError(f"{folder} is a data set of its own; name one such folder")
            label = GOOD if name in GOOD_NAMES else folder.name
            parts += [Part(path, label) for path in _captures(folder)]
    if not parts or (use == "train" and all(part.defective for part in parts)):
        raise UsageError(
            f"{home} has no captures of good parts: expected them in good/, "
            "with one more folder for each defect class"
        )
    mask_folders = [path for name, path in _folders(root).items() if name in MASK_FOLDERS]
    return _with_masks(parts, mask_folders)


def _captures(folder: Path) -> list[Path]:
    """An unknown kind of file is listed too, so that reading it fails and names it."""
    captures = []
    for entry in visible(folder):
        suffix = entry.suffix.lower()
        if (
            entry.is_dir()
            or suffix in IMAGE_SUFFIXES
            or suffix == ".hdr"
            or (suffix not in _SIDECARS and envi_partner(entry) is None)
        ):
            captures.append(entry)
    return captures


def _with_masks(parts: list[Part], folders: list[Path]) -> list[Part]:
    """Masks lie in `masks/` or `masks/CLASS/`, named STEM or STEM_mask."""
    masks = {
        (path.parent.name if path.parent != folder else None, path.stem): path
        for folder in folders
        for entry in visible(folder)
        for path in (visible(entry) if entry.is_dir() else [entry])
        if path.suffix.lower() in IMAGE_SUFFIXES
    }

    def find(part: Part, label: str | None) -> Path | None:
        stem = part.path.name if part.path.is_dir() else part.path.stem
        return masks.get((label, stem)) or masks.get((label, f"{stem}_mask"))

    found = [
        replace(part, mask=find(part, part.label) or find(part, None)) if part.defective else part
        for part in parts
    ]
    for mask, users in Counter(part.mask for part in found if part.mask).items():
        if users > 1:
            raise UsageError(
                f"{mask} fits {users} captures of that name; put each class's masks in masks/CLASS/"
            )
    return found
