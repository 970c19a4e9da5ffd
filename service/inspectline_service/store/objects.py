"""Kept captures and recipe files: in the data folder, or in an S3-compatible bucket."""

import io
import os
import time
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from inspectline_models.arrays import Samples
from inspectline_models.captures.decode import File
from inspectline_models.errors import NotFoundError, StoreError, UsageError
from inspectline_models.recipe import npy_bytes

_ONE_RETRY = {
    "max_retries": 1,
    "retry_timeout": timedelta(seconds=2),
    "backoff": {"init_backoff": timedelta(milliseconds=50)},
}


def _open(folder: Path, url: str | None) -> ObjectStore:
    if url is None:
        return LocalStore(folder, mkdir=True)
    if url.startswith("s3://"):  # the endpoint and keys come from the usual AWS_ variables
        plain = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
        options = {"connect_timeout": "2s", "timeout": "30s", "allow_http": plain}
        return from_url(url, client_options=options, retry_config=_ONE_RETRY)  # type: ignore[call-overload,no-any-return]
    if url.startswith("file://"):
        return LocalStore.from_url(url, mkdir=True)
    raise UsageError("expected --objects s3://BUCKET/PREFIX or file:///FOLDER")


@contextmanager
def _as_store_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise StoreError(f"the object store failed: {cause}") from error


class Objects:
    def __init__(self, folder: Path, url: str | None = None) -> None:
        with _as_store_errors():
            self._store = _open(folder, url)

    def put(self, name: str, data: bytes) -> None:
        with _as_store_errors():
            self._store.put(name, data, use_multipart=False)

    def get(self, name: str) -> bytes:
        with _as_store_errors():
            try:
                return bytes(self._store.get(name).bytes())
            except FileNotFoundError:
                raise NotFoundError(f"{name} is gone from the object store") from None

    def delete(self, name: str) -> None:
        with _as_store_errors(), suppress(FileNotFoundError):
            self._store.delete(name)

    def probe(self) -> None:
        self.delete(self.keep_capture([File("probe", bytes(1 << 18))])[0])

    def keep_capture(self, capture: Samples | Sequence[File]) -> tuple[str, int]:
        """Its name and size. Samples become `.npy`; bytes that failed a check stay as they came."""
        if isinstance(capture, np.ndarray):
            suffix, data = "npy", npy_bytes(np.ascontiguousarray(capture))
        elif len(capture) == 1:
            suffix, data = "bin", capture[0].data
        else:
            stream = io.BytesIO()
            with zipfile.ZipFile(stream, "w") as archive:
                for index, member in enumerate(capture):  # clients' file names stay out of paths
                    archive.writestr(f"{index}.bin", member.data)
            suffix, data = "zip", stream.getvalue()
        name = f"captures/{time.strftime('%Y-%m-%d', time.gmtime())}/{uuid.uuid4().hex}.{suffix}"
        self.put(name, data)
        return name, len(data)

    def capture(self, name: str) -> Samples | list[File]:
        """What `keep_capture` was given."""
        data = self.get(name)
        if name.endswith(".npy"):
            samples: Samples = np.load(io.BytesIO(data), allow_pickle=False)
            return samples
        if name.endswith(".bin"):
            return [File("capture", data)]
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return [File(member, archive.read(member)) for member in archive.namelist()]
