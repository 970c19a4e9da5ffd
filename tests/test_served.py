"""The store owns what is served: the inbox, rollbacks, and the commands that address a recipe."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from inspectline_models.errors import ConflictError, InferenceError, UnknownRecipeError, UsageError
from inspectline_models.recipe import checksums, load_recipe, npy_bytes, write_recipe
from inspectline_service.adapters.fieldbus.signals import SignalBoard
from inspectline_service.cli import app
from inspectline_service.cli.addressing import address
from inspectline_service.recipes import inbox
from inspectline_service.settings import StoreSettings
from inspectline_service.store.archive import Change
from inspectline_service.store.references import drop_unused_references
from inspectline_service.store.schema import references
from plant import Plant, said
from products import product_named
from support import FAULT, fresh, write_stub_recipe


@pytest.fixture
def plant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_stub_recipe(tmp_path / "recipes" / "stub", threshold=3)
    with Plant(tmp_path) as plant:
        yield plant


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def set_threshold(plant, threshold, seen=None):
    seen = seen or plant.served().version
    plant.core.catalog.set_threshold("stub", threshold, seen, Change("threshold"))


def roll_back(plant, version=None, seen=None, name="stub"):
    plant.core.catalog.roll_back(name, version, seen, Change("rollback"))


def threshold(plant):
    plant.tick()
    return plant.served().manifest.threshold


def retrain(folder):
    """Another graph, as far as its checksum tells."""
    recipe = load_recipe(folder)
    files = {**recipe.files, "model.onnx": recipe.files["model.onnx"] + b"\x32\x01x"}  # doc_string
    manifest = recipe.manifest.model_copy(update={"files": checksums(files)})
    return write_recipe(folder, manifest, files, replace=True)


@pytest.mark.parametrize("target", [["recipes/stub"], ["stub", "--data", "data"]])
def test_calibrate_builds_on_the_served_threshold(plant, target):
    set_threshold(plant, 1.5)
    seen = plant.served().version
    command("calibrate", *target, "--review-band", "5%", "--by", "shift B")
    for _ in range(2):
        assert (threshold(plant), plant.served().manifest.review_band) == (1.5, 0.05)
        assert not plant.core.catalog.problems()
        plant.restart()
    newest, *older = plant.core.store.archive.audit("stub", None, 9)
    assert (newest.previous, newest.actor, len(older)) == (seen, "shift B at the command line", 2)


def test_an_edit_of_the_folder_that_would_undo_a_change_is_refused_and_says_so(plant):
    set_threshold(plant, 1.5)
    command("calibrate", "recipes/stub", "--review-band", "5%", "--folder")
    edit = load_recipe(plant.recipes / "stub").version
    for _ in range(2):
        assert threshold(plant) == 1.5
        assert "would undo the threshold 1.5" in plant.core.catalog.problems()["stub"]
        plant.restart()
    roll_back(plant, edit)  # as the message offers
    assert (threshold(plant), plant.core.catalog.problems()) == (3, {})


def test_an_edit_of_the_folder_does_not_undo_a_review_band_either(plant):
    command("calibrate", "stub", "--data", "data", "--review-band", "5%")
    command("calibrate", "recipes/stub", "--threshold", 2.9, "--folder")
    assert (threshold(plant), plant.served().manifest.review_band) == (3, 0.05)
    assert "would undo the review band" in plant.core.catalog.problems()["stub"]


def test_an_edit_does_not_bring_back_a_withdrawn_graph_but_a_retraining_is_served(plant):
    first, folder = plant.served().version, plant.recipes / "stub"
    retrain(folder)
    plant.tick()
    roll_back(plant)
    command("calibrate", folder, "--threshold", 9, "--folder")
    plant.tick()
    assert plant.served().version == first
    assert "would undo the rollback" in plant.core.catalog.problems()["stub"]
    third = retrain(folder).version
    plant.tick()
    assert (plant.served().version, plant.core.catalog.problems()) == (third, {})


def test_score_evaluate_and_compare_use_what_the_line_has_moved_on_to(plant, tmp_path):
    for label, defective in (("good", False), ("dent", True)):
        (tmp_path / "parts" / label).mkdir(parents=True)
        (tmp_path / "parts" / label / "0.npy").write_bytes(npy_bytes(fresh(defective)))
    dent = "parts/dent/0.npy"
    assert command("score", "recipes/stub", dent).stderr == ""
    shutil.copytree(plant.recipes, tmp_path / "copy")
    set_threshold(plant, 1.5)
    version = plant.served().version
    scored = command("score", "recipes/stub", dent, "--json")
    assert {"verdict": "reject", "version": version}.items() <= json.loads(scored.stdout).items()
    assert f"the line serves version {version}" in scored.stderr
    assert command("score", "stub", dent, "--data", "data").stdout.startswith("reject")
    assert command("score", "recipes/stub", dent, "--folder").stdout.startswith("pass")
    evaluated = command("evaluate", "recipes/stub", "parts", "--json")
    assert json.loads(evaluated.stdout)["threshold"] == 1.5
    compared = json.loads(command("compare", "recipes/stub", "copy/stub", "parts", "--json").stdout)
    assert [each["effect"] for each in compared["changes"]] == ["new escape"]

    write_stub_recipe(plant.recipes / "stub", threshold=8)
    plant.tick()
    roll_back(plant)
    assert json.loads(command("score", "recipes/stub", dent, "--json").stdout)["threshold"] == 1.5


def test_recipe_export_writes_the_served_or_a_kept_version(plant, tmp_path):
    first = plant.served()
    set_threshold(plant, 1.5)
    command("recipe", "export", "stub", "--out", "out/stub", "--data", "data")
    command(
        "recipe", "export", "stub", "--out", "old", "--data", "data", "--version", first.version
    )
    assert load_recipe(tmp_path / "out" / "stub") == plant.served()
    assert load_recipe(tmp_path / "old").document == first.document
    with pytest.raises(UsageError, match="--overwrite"):
        command("recipe", "export", "stub", "--out", "old", "--data", "data")
    with pytest.raises(UnknownRecipeError, match="stub"):
        command("recipe", "export", "other", "--out", "new", "--data", "data")


def test_rollback_walks_back_and_names_what_it_replaces(plant):
    set_threshold(plant, 1.9)
    set_threshold(plant, 1.6)
    seen, before = plant.served().version, plant.core.store.archive.previous("stub")
    set_threshold(plant, 1.45)
    for stale in (lambda: roll_back(plant, before, seen), lambda: set_threshold(plant, 2, seen)):
        with pytest.raises(ConflictError, match=plant.served().version):
            stale()
    way = []
    for _ in range(3):
        roll_back(plant)
        way.append(threshold(plant))
    assert way == [1.6, 1.9, 3]
    with pytest.raises(UsageError, match="no earlier version"):
        roll_back(plant)
    roll_back(plant, seen)
    with pytest.raises(ConflictError, match="already"):
        roll_back(plant, seen)
    roll_back(plant)
    assert threshold(plant) == 3


def test_a_new_threshold_and_its_rollback_keep_the_session_and_a_new_graph_does_not(plant):
    def session():
        plant.tick()
        return plant.core.catalog.get("stub").judge.graph

    first = session()
    set_threshold(plant, 1.5)
    assert (session(), plant.inspect(fresh(defective=True)).verdict) == (first, "reject")
    roll_back(plant)
    assert (session(), plant.inspect(fresh(defective=True)).verdict) == (first, "pass")
    retrain(plant.recipes / "stub")
    assert session() is not first


def test_an_empty_or_missing_recipes_folder_is_an_alert_and_the_line_goes_on(plant, monkeypatch):
    monkeypatch.setattr(inbox, "_MISSING_SECONDS", 0)
    set_threshold(plant, 1.5)
    away = plant.recipes.rename(plant.recipes.with_name("away"))
    for step in (plant.tick, plant.restart, plant.recipes.mkdir, plant.tick, plant.restart):
        step()
        assert (plant.inspect(fresh()).verdict, threshold(plant)) == ("pass", 1.5)
        assert "folder is missing" in plant.core.catalog.problems()["stub"]
    (away / "stub").rename(plant.recipes / "stub")
    assert (threshold(plant), plant.core.catalog.problems()) == (1.5, {})


def test_a_retired_recipe_stays_so_until_someone_brings_it_back(plant):
    version = plant.served().version
    write_stub_recipe(plant.recipes / "second")
    command("recipe", "retire", "stub", "--data", "data", "--reason", "old product")
    for step in (plant.tick, plant.restart):
        step()
        assert said(plant.inspect(fresh())) == "unknown_recipe"
        assert "it is retired" in plant.core.catalog.problems()["stub"]
    roll_back(plant, version)
    assert (threshold(plant), plant.core.catalog.problems()) == (3, {})
    actions = [each.action for each in plant.core.store.archive.audit("stub", None, 9)]
    assert actions == ["rollback", "retire", "folder"]


def test_a_rollback_finds_its_own_refresh_and_results_keep_theirs(request, tmp_path):
    belt, folder = product_named("belt", request), tmp_path / "recipes" / "belt"
    belt.write(folder)
    with Plant(tmp_path) as plant:
        catalog, database = plant.core.catalog, plant.core.store.database

        def refresh(offset):
            entry = catalog.get("belt")
            catalog.set_references(entry, {"dark": entry.judge.references.dark + offset})
            return catalog.get("belt").references_id

        named = refresh(1)
        assert plant.inspect(belt.capture(0), recipe="belt").references == named
        _unused, *last_two = map(refresh, (2, 3, 4))
        retrain(folder)
        plant.tick()
        assert catalog.get("belt").references_id is None
        other = refresh(5)
        roll_back(plant, name="belt")
        entry = catalog.get("belt")
        assert entry.references_id == last_two[-1]
        np.testing.assert_array_equal(entry.references.dark, entry.judge.references.dark + 4)
        drop_unused_references(database)
        assert {row.id for row in database.rows(references.select())} == {named, *last_two, other}


def test_commands_score_a_scan_under_the_lines_last_refresh(request, tmp_path):
    belt = product_named("belt", request)
    belt.write(folder := tmp_path / "recipes" / "belt")
    with Plant(tmp_path) as plant:
        entry = plant.core.catalog.get("belt")
        dark, white = entry.judge.references.dark, entry.judge.references.white
        plant.core.catalog.set_references(entry, {"white": dark + 0.6 * (white - dark)})
        scan = ((belt.capture(0) - dark) * 0.6 + dark).round().astype(np.uint16)
        np.save(file := tmp_path / "scan.npy", scan)
        served = plant.inspect(scan, recipe="belt").score
    line = json.loads(command("score", folder, file, "--json").stdout)
    assert line["score"] == pytest.approx(served, rel=0.02)


def test_a_folder_is_not_taken_for_the_served_version_of_an_unknown_database(tmp_path):
    with Plant(tmp_path, database=f"sqlite:///{tmp_path}/elsewhere.db") as plant:
        set_threshold(plant, 1.2)
    folder, unnamed = plant.recipes / "stub", StoreSettings()
    with pytest.raises(UsageError, match="--database"):
        address(folder, unnamed)
    assert address(folder, unnamed, as_it_is=True).recipe.manifest.threshold == 1.5
    named = StoreSettings(data=plant.data, database=plant.settings.database)
    assert address(folder, named).recipe.manifest.threshold == 1.2


def test_a_fault_stops_only_its_own_recipes_stations_and_their_heartbeat(tmp_path, monkeypatch):
    for name in ("stub", "other"):
        write_stub_recipe(tmp_path / "recipes" / name)
    monkeypatch.setattr("inspectline_service.adapters.fieldbus.signals._BEATS_PER_SECOND", 1e99)
    with Plant(tmp_path, stations="left,right,idle") as plant:
        inspector = plant.core.inspector
        board = SignalBoard(plant.core)

        def alive():
            pairs = [(board.read(station), board.read(station)) for station in board.stations]
            assert all(a.ready == (a.heartbeat != b.heartbeat) for a, b in pairs)
            return [first.ready for first, _ in pairs]

        plant.inspect(fresh(), recipe="other", station="right")
        assert said(plant.inspect(fresh(first=FAULT), station="left")) == InferenceError.name
        assert alive() == [False, True, True]
        assert (inspector.obstacle(), inspector.obstacle("other")) == (None, None)
        assert said(plant.inspect(fresh(), station="left")) == InferenceError.name
        plant.inspect(fresh(first=FAULT), recipe="other", station="right")
        assert alive() == [False] * 3
        plant.tick()
        assert alive() == [True] * 3
