"""Captures on disk: a file, an ENVI pair, or a folder with one file a channel."""

from pathlib import Path

from inspectline_models.captures.decode import MAX_DECODED_BYTES, File, natural_order
from inspectline_models.errors import DamagedFileError, TooLargeError

IMAGE_SUFFIXES = {".tif", ".tiff", ".btf", ".npy", ".png", ".bmp", ".jpg", ".jpeg"}
_ENVI_DATA_SUFFIXES = ("", ".raw", ".img", ".dat", ".bil", ".bip", ".bsq", ".bin", ".spec", ".cube")
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}


def visible(folder: Path) -> list[Path]:
    """A folder's entries in natural order, without what file managers leave behind."""
    entries = [
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name.lower() not in _CLUTTER
    ]
    return sorted(entries, key=lambda entry: (natural_order(entry.name), entry.name))


def envi_partner(path: Path) -> Path | None:
    """The data file of an ENVI header, or the header of a data file, where there is one."""
    if path.suffix.lower() == ".hdr":
        endings = [(path.stem, suffix) for suffix in _ENVI_DATA_SUFFIXES]
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        return None
    else:
        endings = [(path.name, ".hdr"), (path.stem, ".hdr")]
    partners = (
        path.with_name(stem + case(end)) for stem, end in endings for case in (str, str.upper)
    )
    return next((partner for partner in partners if partner.is_file()), None)


def read_files(path: Path) -> list[File]:
    """The files that make up the capture at `path`."""
    try:
        members = [path]
        if path.is_dir():
            entries = [entry for entry in visible(path) if entry.is_file()]
            headers = [entry for entry in entries if entry.suffix.lower() == ".hdr"]
            members = headers or [each for each in entries if each.suffix.lower() in IMAGE_SUFFIXES]
        if len(members) == 1 and (partner := envi_partner(members[0])):
            members.append(partner)
        elif len(members) == 1 and members[0].suffix.lower() == ".hdr" and members[0].exists():
            raise DamagedFileError("this ENVI header has no data file beside it")
        if sum(member.stat().st_size for member in members) > MAX_DECODED_BYTES:
            raise TooLargeError(f"a capture takes at most {MAX_DECODED_BYTES:,} bytes")
        return [File(member.name, member.read_bytes()) for member in members]
    except OSError as error:
        raise DamagedFileError(f"cannot be read: {error.strerror}") from error
