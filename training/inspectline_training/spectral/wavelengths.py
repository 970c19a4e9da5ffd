"""The file of `--wavelengths`."""

import re
from itertools import takewhile
from pathlib import Path

from inspectline_models.captures.stored import nanometres
from inspectline_models.errors import UsageError
from inspectline_models.text import as_text

_LIGHT = (100, 25_000)  # nm, from ultraviolet to thermal
_NUMBER = re.compile(r"(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_WORD = re.compile(r'[^\s,;"]+')
_HEADING = re.compile(r"wave|wellen|lambda|λ|^\W*(wl|nm|[uµμ]m)\W*$", re.IGNORECASE)


def read_wavelengths(path: Path, count: int) -> tuple[float, ...]:
    """Numbers in nm or micrometres: a row, a column, or the named column of a table."""
    lines = [line for line in as_text(path.read_bytes()).splitlines() if _WORD.search(line)]
    headings = list(takewhile(lambda line: not _NUMBER.fullmatch(_WORD.findall(line)[0]), lines))
    rows = lines[len(headings) :]
    words = _named_column(headings, rows) or [word for row in rows for word in _WORD.findall(row)]
    for odd in (word for word in words if not _NUMBER.fullmatch(word)):
        raise UsageError(f"{path}: expected wavelengths as numbers, got {odd[:40]!r}")
    if len(words) != count:
        raise UsageError(
            f"{path}: expected {count} wavelengths, one for each band and with decimal points, "
            f"got {len(words)} numbers"
        )
    listed = nanometres(list(map(float, words)))
    if not _LIGHT[0] <= min(listed) <= max(listed) <= _LIGHT[1] or len(set(listed)) < count / 2:
        raise UsageError(
            f"{path}: expected different wavelengths, all in nm or all in micrometres, "
            f"got {min(words, key=float)} to {max(words, key=float)}"
        )
    return listed


def _named_column(headings: list[str], rows: list[str]) -> list[str]:
    """Every row must have the heading's cells, which a decimal comma would add to."""
    for heading in reversed(headings):
        titles, *table = (re.split(r"[,;\t]", line) for line in (heading, *rows))
        named = [at for at, title in enumerate(titles) if _HEADING.search(title)]
        if len(named) == 1 and all(len(row) == len(titles) for row in table):
            return [row[named[0]].strip(' "') for row in table] if len(titles) > 1 else []
    return []
