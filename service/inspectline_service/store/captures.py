"""Kept captures, as files under the data folder."""

import io
import time
import uuid
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from inspectline_models.arrays import Samples
from inspectline_models.captures.decode import File


class CaptureFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, name: str) -> Path:
        return self._folder / name

    def write(self, capture: Samples | Sequence[File]) -> tuple[str, int]:
        """Samples become `.npy`; bytes that could not be decoded stay as they came."""
        suffix = "npy" if isinstance(capture, np.ndarray) else "bin" if len(capture) == 1 else "zip"
        name = f"{time.strftime('%Y-%m-%d', time.gmtime())}/{uuid.uuid4().hex}.{suffix}"
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        try:
            with self.path(name).open("wb") as file:
                _write(file, capture)
                return name, file.tell()
        except OSError:
            self.delete(name)
            raise

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            self.path(name).unlink()


def _write(file: io.BufferedWriter, capture: Samples | Sequence[File]) -> None:
    if isinstance(capture, np.ndarray):
        np.save(file, np.ascontiguousarray(capture), allow_pickle=False)
    elif len(capture) == 1:
        file.write(capture[0].data)
    else:
        with zipfile.ZipFile(file, "w") as archive:
            for index, member in enumerate(capture):  # clients' file names stay out of paths
                archive.writestr(f"{index}.bin", member.data)
