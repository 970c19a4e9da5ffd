"""Reading request bodies within limits of size, time and total memory."""

import asyncio
import io
import threading
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from inspectline_models.captures.decode import File
from inspectline_models.errors import (
    DamagedFileError,
    IncompleteUploadError,
    OverloadedError,
    TooLargeError,
    UsageError,
)
from inspectline_service.adapters.http.huge_pages import FRESH_BYTES, PAGE_BYTES, on_huge_pages
from inspectline_service.settings import Settings

_MOST_FILES = 2048
_MOST_JSON_BYTES = 1 << 20
Model = TypeVar("Model", bound=BaseModel)


def json_body(example: dict[str, Any]) -> dict[str, Any]:
    """The description of a route whose body `Bodies.model` reads."""
    content = {"schema": {"type": "object"}, "example": example}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


class MisplacedError(UsageError):
    """Parameters were sent as form fields."""

    def __init__(self, fields: dict[str, str]) -> None:
        names = ", ".join(fields)
        super().__init__(f"{names}: expected a query parameter, got a multipart field")
        self.fields = fields


class Bodies:
    def __init__(self, settings: Settings) -> None:
        self._limit, self._timeout = settings.max_body, settings.upload_timeout
        self._arriving = 0  # bytes of all bodies still being received

    async def read(self, request: Request) -> bytes:
        too_large = f"expected a body of at most {self._limit:,} bytes"
        if (declared := int(request.headers.get("content-length", 0))) > self._limit:
            raise TooLargeError(f"{too_large}, got {declared:,}")
        body = io.BytesIO()  # hands its buffer over without a copy
        huge = declared > FRESH_BYTES
        try:
            async with asyncio.timeout(self._timeout):
                while True:
                    message = await request.receive()
                    if message["type"] != "http.request":
                        raise IncompleteUploadError("the connection closed before the body ended")
                    self._arriving += body.write(message["body"])
                    if body.tell() > self._limit:
                        raise TooLargeError(f"{too_large}, got more")
                    if self._arriving > 4 * self._limit:
                        raise OverloadedError("too many large bodies are arriving at once")
                    if not message.get("more_body"):
                        body.truncate()
                        return body.getvalue()
                    if huge and body.tell() > PAGE_BYTES:  # sooner, one byte would take a page
                        body, huge = on_huge_pages(body.getvalue(), declared), False
        except TimeoutError:
            raise IncompleteUploadError(
                f"expected the whole body within {self._timeout:g} s, got {body.tell():,} bytes"
            ) from None
        finally:
            self._arriving -= body.tell()

    async def model(self, request: Request, kind: type[Model]) -> Model:
        """FastAPI's own reading of JSON has no limits."""
        if len(body := await self.read(request)) > _MOST_JSON_BYTES:
            raise TooLargeError(f"expected at most {_MOST_JSON_BYTES:,} bytes of JSON")
        try:
            return kind.model_validate_json(body)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))[:80] or "the body"
            raise UsageError(f"{place}: {problem['msg']}") from error

    async def capture(self, request: Request, options: type[BaseModel]) -> list[File]:
        return [file for _, file in await self.files(request, options)]

    async def files(self, request: Request, options: type[BaseModel]) -> list[tuple[str, File]]:
        """Each file with its form field. Any Content-Type but multipart means one bare file."""
        body, content_type = await self.read(request), request.headers.get("content-type", "")
        if not content_type.lower().startswith("multipart/form-data"):
            return [("", File("body", body))]
        return await asyncio.to_thread(_split, body, content_type, set(options.model_fields))


def _split(body: bytes, content_type: str, parameters: set[str]) -> list[tuple[str, File]]:
    """Starlette's form parser would spool large files to disk and accept a cut-off body."""
    parts: list[tuple[dict[bytes, bytes], list[bytes]]] = []
    name, value, ended = bytearray(), bytearray(), threading.Event()

    def on_header_end() -> None:
        if name.lower() == b"content-disposition":
            parts[-1][0].update(parse_options_header(bytes(value))[1])
        name.clear()
        value.clear()

    def on_part_begin() -> None:
        if len(parts) == _MOST_FILES:
            raise TooLargeError(f"expected at most {_MOST_FILES} files")
        parts.append(({}, []))

    callbacks: Any = {
        "on_part_begin": on_part_begin,
        "on_header_field": lambda data, start, end: name.extend(data[start:end]),
        "on_header_value": lambda data, start, end: value.extend(data[start:end]),
        "on_header_end": on_header_end,
        "on_part_data": lambda data, start, end: parts[-1][1].append(data[start:end]),
        "on_end": ended.set,
    }
    try:
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        if not boundary:
            raise DamagedFileError("the multipart Content-Type names no boundary")
        MultipartParser(boundary, callbacks).write(body)
    except (FormParserError, ValueError) as error:
        raise DamagedFileError(f"the multipart body is damaged: {error}") from error
    if not ended.is_set():
        raise DamagedFileError("the multipart body is cut off: it has no closing boundary")
    files: list[tuple[str, File]] = []
    texts: list[tuple[str, File]] = []
    for options, chunks in parts:
        field, file = (
            options.get(key, b"").decode(errors="replace") for key in (b"name", b"filename")
        )
        kind = files if b"filename" in options else texts
        kind.append((field, File(file or field, b"".join(chunks))))
    # Other text fields beside the files are not channels, and mean nothing here.
    if misplaced := {
        field.lower(): text.data[:1000].decode(errors="replace")
        for field, text in texts
        if field.lower() in parameters and len(parts) > 1
    }:
        raise MisplacedError(misplaced)
    return files or texts
