"""The routes for stored results. They read the disk, so they run on threads."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import FastAPI, Path, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel

from inspectline_models.errors import NotFoundError
from inspectline_models.recipe import npy_bytes
from inspectline_models.verdict import Verdict
from inspectline_service.http.answers import ResultBody, as_json, binary, result_body
from inspectline_service.http.inspecting import LARGEST_ID
from inspectline_service.store.results import ResultStore

Id = Annotated[int, Path(ge=0, le=LARGEST_ID)]


class Page(BaseModel):
    results: list[ResultBody]
    next_before: int | None  # pass as `before` for the next page


def _seconds(moment: datetime | None) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def add_history(app: FastAPI, store: ResultStore) -> None:
    @app.get("/v1/results", response_model=Page)
    def search(
        part: str | None = None,
        station: str | None = None,
        recipe: str | None = None,
        version: str | None = None,
        verdict: Verdict | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        before: Annotated[int | None, Query(ge=0, le=LARGEST_ID)] = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> Response:
        """Results, newest first."""
        given = {"part": part, "station": station, "recipe": recipe, "version": version}
        equal = {name: value for name, value in (given | {"verdict": verdict}).items() if value}
        found = store.search(equal, _seconds(since), _seconds(until), before, limit + 1)
        more = found[limit - 1].id if len(found) > limit else None
        return as_json(Page(results=list(map(result_body, found[:limit])), next_before=more))

    @app.get("/v1/results/{id}", response_model=ResultBody)
    def result(id: Id) -> Response:
        return as_json(result_body(store.get(id)))

    @app.get("/v1/results/{id}/heatmap.png", response_class=Response)
    def heatmap_png(id: Id) -> Response:
        return binary(store.heatmap(id).png(), "image/png")

    @app.get("/v1/results/{id}/heatmap.npy", response_class=Response)
    def heatmap_npy(id: Id) -> Response:
        return binary(npy_bytes(store.heatmap(id).anomaly_map.pixels()), "application/octet-stream")

    @app.get("/v1/results/{id}/capture", response_class=Response)
    def capture(id: Id) -> Response:
        name = store.get(id).capture
        if name is None or not (path := store.captures.path(name)).is_file():
            raise NotFoundError(f"the capture of result {id} was not kept")
        return FileResponse(
            path, media_type="application/octet-stream", filename=f"{id}{path.suffix}"
        )

    @app.put("/v1/results/{id}/label", response_model=ResultBody)
    def label(id: Id, label: Annotated[str, Query(min_length=1, max_length=64)]) -> Response:
        """Say what the part really was: `good` or a defect class. Retention then leaves it."""
        return as_json(result_body(store.set_label(id, label)))

    @app.delete("/v1/results/{id}/label", response_model=ResultBody)
    def unlabel(id: Id) -> Response:
        return as_json(result_body(store.set_label(id, None)))
