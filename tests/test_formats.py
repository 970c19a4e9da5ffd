"""Recipes and stores in the first formats must open whole in every later version.

`formats/` holds them as version 0.1.0 wrote them. Never change those files; add new ones.
"""

import hashlib
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from onnx import parser

from inspectline_models.recipe import npy_bytes, save_recipe
from inspectline_service.settings import StoreSettings
from inspectline_service.store.backup import back_up, restore
from inspectline_service.store.database import connected, locate, migrate, revision_of
from inspectline_service.store.results import ResultStore
from plant import Plant

FORMATS = Path(__file__).with_name("formats")
GRAPH = """
<ir_version: 10, opset_import: ["": 18]>
first (uint8[1, 2, 8, 8] capture) => (float[1] score, float[1, 8, 8] map) {
    samples = Cast<to = 1>(capture)
    channel_axis = Constant<value_ints = [1]>()
    pixel_axes = Constant<value_ints = [1, 2]>()
    map = ReduceMax<keepdims = 0>(samples, channel_axis)
    score = ReduceMax<keepdims = 0>(map, pixel_axes)
}"""


def capture(peak):
    samples = (np.arange(128).reshape(2, 8, 8) * 37 % 41 + 80).astype(np.uint8)
    samples[0, 3, 4] = peak
    return samples


def first_files():
    model = parser.parse_model(GRAPH).SerializeToString()
    return {"model.onnx": model, "golden/0.npy": npy_bytes(capture(200))}


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def version_of(document):
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:8]


@pytest.fixture
def first_recipe(tmp_path):
    """The folder and its version."""
    folder, document = (
        tmp_path / "first" / "first",
        json.loads((FORMATS / "recipe-1.json").read_text()),
    )
    for name, data in first_files().items():
        write(folder / name, data)
        document["files"][name] = hashlib.sha256(data).hexdigest()
    write(folder / "recipe.json", json.dumps(document).encode())
    return folder, version_of(document)


def test_a_format_1_recipe_serves_with_its_version_threshold_and_health(start, first_recipe):
    folder, version = first_recipe
    server = start(recipes=folder)
    peaks = (130, 145, 200)
    answers = [server.inspect(capture(peak), "first", station=peak).json() for peak in peaks]
    assert [each["verdict"] for each in answers] == ["pass", "undecided", "reject"]
    assert {(each["version"], each["threshold"]) for each in answers} == {(version, 150)}
    assert server.inspect(capture(130) // 8, "first").json()["error"] == "unhealthy_capture"


@pytest.fixture
def first_store(tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    with closing(sqlite3.connect(data / "results.db")) as connection:
        connection.executescript((FORMATS / "store-0001.sql").read_text())
        (name,) = connection.execute("SELECT capture FROM results WHERE id = 2").fetchone()
    write(data / name, npy_bytes(capture(200)))
    for content in first_files().values():
        write(data / "recipe-files" / hashlib.sha256(content).hexdigest(), content)
    return data


def test_a_revision_0001_store_is_backed_up_as_it_is_and_restored_up_to_date(first_store, tmp_path):
    back_up(StoreSettings(data=first_store), tmp_path / "old.zip")
    with connected(locate(first_store, None)) as connection:
        assert revision_of(connection) == "0001"  # its own server may still be running
    restore(StoreSettings(data=tmp_path / "new" / "data"), tmp_path / "old.zip")
    with Plant(tmp_path / "new") as plant:
        assert (plant.served("first").version, plant.core.store.get(2).label) == (
            "910ae4e3",
            "dent",
        )
        assert plant.inspect(capture(130), recipe="first").score == plant.core.store.get(1).score


def test_a_recipe_that_revision_0001_unloaded_comes_back_with_its_folder(first_store, tmp_path):
    old = ResultStore(StoreSettings(data=first_store), upgrade=False)
    with closing(old), old.database.writing() as connection:
        connection.exec_driver_sql("UPDATE choices SET active = 0")
        recipe = old.archive.load("first", "f6c7c4fe")
    with Plant(tmp_path) as plant:
        assert plant.core.catalog.names() == ["stub"]
        save_recipe(plant.recipes / "first", recipe)
        plant.tick()
        assert plant.served("first").version == "f6c7c4fe"


def test_a_revision_0004_store_keeps_its_belts_lines_and_blind_columns(first_store):
    span = {"first_line": 64, "next_line": 128, "from_line": 62, "to_line": 126, "top": 60}
    migrate(locate(first_store, None), "0004")
    with closing(sqlite3.connect(first_store / "results.db")) as connection, connection:
        sent = json.dumps({"first_line": 64, "belt": span, "blind": [3, 9]})
        connection.execute("UPDATE results SET sent = ? WHERE id = 1", [sent])
    with closing(ResultStore(StoreSettings(data=first_store))) as store:
        chunk, part = store.get(1), store.get(2)
    assert (vars(chunk.belt), chunk.blind_columns) == (span, (3, 9))
    assert (part.belt, part.blind_columns) == (None, None)


def test_a_revision_0001_store_opens_whole(start, first_store):
    expected = json.loads((FORMATS / "store-0001.json").read_text())
    server = start("--keep-days", "1e6")

    def holds(now, then):
        """Later versions may add fields."""
        if isinstance(then, dict):
            return all(holds(now[key], value) for key, value in then.items())
        if isinstance(then, list):
            return len(now) == len(then) and all(map(holds, now, then))
        return now == then

    for route, answer in expected.items():
        assert holds(server.http.get(route).json(), answer), route
    for route, array in (("capture", capture(200)), ("heatmap.npy", capture(200).max(0))):
        assert np.array_equal(
            np.load(io.BytesIO(server.http.get(f"/v1/results/2/{route}").content)), array
        )
    assert server.http.post("/v1/recipes/first/rollback").json()["threshold"] == 150
    assert server.inspect(capture(130), "first").json()["id"] == 4
