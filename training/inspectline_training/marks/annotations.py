"""Telling annotation files from the other text in a data set, and reading them."""

import codecs
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from pydantic import ValidationError

from inspectline_models.errors import CaptureError, UsageError
from inspectline_models.text import as_text
from inspectline_training.marks.coco import read_coco
from inspectline_training.marks.cvat import read_cvat, read_voc
from inspectline_training.marks.labelme import read_labelme
from inspectline_training.marks.shapes import Drawing
from inspectline_training.marks.yolo import class_names, is_yolo, read_yolo

SUFFIXES = {".json", ".xml", ".txt"}
_MOST_BYTES = 512 << 20
_TELLTALE = {
    ".json": re.compile(r"[\"'](shapes|annotations|file_name)[\"']\s*:", re.IGNORECASE),
    ".xml": re.compile(r"<(\w+:)?annotations?[\s>]", re.IGNORECASE),
}


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Whatever is wrong with an annotation file, as one message that names it."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise UsageError(f"{path}: {place}: {problem['msg']}") from error
    except (ValueError, RecursionError, LookupError, ElementTree.ParseError, CaptureError) as error:
        raise UsageError(f"{path}: {error}") from error


def _read(path: Path) -> bytes:
    if path.stat().st_size > _MOST_BYTES:
        raise UsageError(f"{path}: an annotation file takes at most {_MOST_BYTES:,} bytes")
    return path.read_bytes()


def read_names(path: Path) -> dict[int, str]:
    with blaming(path):
        return class_names(path, as_text(_read(path)))


def read_annotations(path: Path, names: Mapping[int, str]) -> list[Drawing] | None:
    """None for another kind of file. One that looks like annotations must be whole."""
    data, suffix = _read(path), path.suffix.lower()
    text = as_text(data)
    with blaming(path):
        if suffix == ".txt":
            return read_yolo(path, text, names) if is_yolo(text) or not text.strip() else None
        if not text.strip("\0\ufffd \t\r\n"):
            raise ValueError("it is empty, as after a failed export; export it again, or remove it")
        if not _TELLTALE[suffix].search(text):
            return None
        if suffix == ".xml":
            # An editor that saves as UTF-16 leaves the declared encoding as it was.
            marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            root = ElementTree.fromstring(text if marked else data)
            for element in root.iter():
                element.tag = element.tag.rpartition("}")[2]
            reader = {"annotations": read_cvat, "annotation": read_voc}.get(root.tag)
            return reader and reader(path, root)
        document = json.loads(text)
        if isinstance(document, dict) and "shapes" in document:
            return read_labelme(path, document)
        if isinstance(document, dict) and "images" in document:
            return read_coco(path, document)
    return None
