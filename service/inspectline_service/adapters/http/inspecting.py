"""The routes that the line calls: inspect, upload by channel, look up a part."""

import asyncio
import base64
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError

from inspectline_models.belt import LAST_LINE, Place
from inspectline_models.captures.decode import File, Hints
from inspectline_models.captures.raw import Packing
from inspectline_models.captures.stored import Layout
from inspectline_models.errors import UsageError
from inspectline_service.adapters.http.answers import (
    Format,
    as_json,
    plc_line,
    plc_result,
)
from inspectline_service.adapters.http.bodies import Bodies, MisplacedError
from inspectline_service.adapters.result_body import ResultBody, result_body
from inspectline_service.core import Core
from inspectline_service.inspection.pipeline import Chunk, Encoded, Source
from inspectline_service.inspection.steps import Answer
from inspectline_service.inspection.uploads import Progress
from inspectline_service.names import check_names
from inspectline_service.results import Order

LARGEST_ID = 2**63 - 1
BINARY_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
_SMALL_MAP_PIXELS = 256 * 256  # drawn faster than a thread can be woken
ShapeText = Annotated[str | None, Field(pattern=r"^[1-9][0-9]{0,7}(,[1-9][0-9]{0,7}){2}$")]


class BodyOptions(BaseModel):
    layout: Layout | None = None
    shape: ShapeText = None
    packing: Packing | None = None

    def hints(self, limit: int) -> Hints:
        if self.shape is None:
            return Hints(self.layout, None, self.packing, limit)
        channels, height, width = map(int, self.shape.split(","))
        return Hints(self.layout, (channels, height, width), self.packing, limit)


class ChannelOptions(BodyOptions):
    station: str = "default"
    lot: Annotated[str, Field(max_length=96)] = ""
    format: Format = "json"
    heatmap: Literal["link", "inline"] = "link"
    deadline_ms: Annotated[float | None, Field(gt=0, le=3_600_000)] = None


class InspectOptions(ChannelOptions):
    part: str | None = None
    first_line: Annotated[int | None, Field(ge=0, le=LAST_LINE)] = None
    last: bool = False

    def source(self, files: Sequence[File], limit: int) -> Source:
        encoded = Encoded(files, self.hints(limit))
        if self.first_line is not None:
            return Chunk(encoded, Place(self.first_line, self.last))
        if self.last:
            raise UsageError("last ends a belt, and needs first_line")
        return encoded


_INSPECT_SPEC = BINARY_BODY | {
    "parameters": [
        {"name": "recipe", "in": "path", "required": True, "schema": {"type": "string"}},
        *(
            {"name": name, "in": "query", "schema": schema}
            for name, schema in InspectOptions.model_json_schema()["properties"].items()
        ),
    ]
}


class Receipt(BaseModel):
    code: int
    part: str
    received: int
    channels: int


class NoResult(BaseModel):
    code: int = 0
    verdict: None = None
    error: str = "no_result"
    detail: str


def add_inspecting(app: FastAPI, core: Core, bodies: Bodies) -> None:
    inspector, uploads, limit = core.inspector, core.uploads, core.settings.max_body

    def order_of(request: Request, recipe: str, part: str | None, options: ChannelOptions) -> Order:
        station, part = options.station or "default", part or None
        check_names(station, part)
        lot = options.lot.strip() or None  # PLCs pad their strings
        return Order(recipe[:255], station, part, options.deadline_ms, request.state.arrived, lot)

    async def answer(order: Order, done: Answer, options: ChannelOptions) -> Response:
        result = done.result
        if options.format == "plc":
            response = plc_result(result)
        else:
            body = result_body(result)
            if options.heatmap == "inline" and result.id and result.score is not None:
                heatmap = done.heatmap or await asyncio.to_thread(core.store.heatmap, result.id)
                height, width = heatmap.anomaly_map.size
                small = height * width <= _SMALL_MAP_PIXELS
                png = heatmap.png() if small else await asyncio.to_thread(heatmap.png)
                body.heatmap_png = base64.b64encode(png).decode()
            response = as_json(body, result.failure.status if result.failure else 200)
            timing = (f"{stage};dur={1000 * seconds:.3f}" for stage, seconds in done.stages.items())
            if done.stages:
                response.raw_headers.append((b"server-timing", ", ".join(timing).encode()))
        if result.version:
            core.metrics.request.labels(order.recipe).observe(order.elapsed_ms() / 1000)
        return response

    @app.post(
        "/v1/recipes/{recipe}/inspect", response_model=ResultBody, openapi_extra=_INSPECT_SPEC
    )
    async def inspect(request: Request) -> Response:
        """Judge one capture, or with `first_line` the next lines of an endless belt."""
        try:  # FastAPI's own reading of parameters would add 0.2 ms to every part
            options = InspectOptions.model_validate(dict(request.query_params))
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from error
        order = order_of(request, request.path_params["recipe"], options.part, options)

        async def arrive() -> Source:
            try:
                return options.source(await bodies.capture(request, InspectOptions), limit)
            except MisplacedError as error:
                # The part that was meant must not keep an earlier pass.
                station, part = error.fields.get("station"), error.fields.get("part")
                meant = replace(order, station=station or order.station, part=part or order.part)
                if meant.part and meant != order:
                    with suppress(UsageError):
                        await inspector.fail(inspector.begin(meant), error)
                raise

        return await answer(order, await inspector.inspect(order, arrive()), options)

    @app.put(
        "/v1/recipes/{recipe}/parts/{part:path}/channels/{n}",
        response_model=ResultBody,
        responses={202: {"model": Receipt}},
        openapi_extra=BINARY_BODY,
    )
    async def put_channel(
        request: Request,
        recipe: str,
        part: Annotated[str, Path(min_length=1)],
        n: Annotated[int, Path(ge=0)],
        options: Annotated[ChannelOptions, Query()],
    ) -> Response:
        """Send one channel. Channel 0 starts an attempt; the last to arrive gets the result."""
        order = order_of(request, recipe, part, options)
        outcome = await uploads.put(order, n, bodies.read(request), options.hints(limit))
        if not isinstance(outcome, Progress):
            return await answer(order, outcome, options)
        if options.format == "plc":
            return plc_line(0, part)
        return as_json(Receipt(code=0, part=part, **vars(outcome)), 202)

    @app.get(
        "/v1/stations/{station}/parts/{part:path}",
        response_model=ResultBody,
        responses={404: {"model": NoResult}},
    )
    async def look_up(
        station: str,
        part: str,
        after: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
        wait_ms: Annotated[float, Query(ge=0, le=60_000)] = 0,
        format: Format = "json",
    ) -> Response:
        """The outcome of the station's latest attempt at a part."""
        result = await inspector.look_up(station, part, after, wait_ms)
        if format == "plc":
            return plc_result(result) if result else plc_line(0, part)
        if result is None:
            detail = f"station {station!r} has no finished, newer result for part {part!r}"
            return as_json(NoResult(detail=detail), 404, whole=True)
        return as_json(result_body(result))
