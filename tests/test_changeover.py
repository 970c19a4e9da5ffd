import json
import shutil

import pytest

from inspectline_models.errors import RecipeError
from inspectline_models.recipe import load_recipe
from support import FAULT, eventually, run, stub_capture, write_stub_recipe


def threshold(server):
    return server.inspect(stub_capture(0)).json()["threshold"]


def problem(server):
    return server.http.get("/v1/recipes").json()["problems"].get("stub")


def test_a_changed_recipe_is_swapped_in_and_a_rollback_outlasts_a_restart(start, tmp_path):
    server, folder = start(), tmp_path / "recipes" / "stub"
    write_stub_recipe(folder, threshold=1.7)
    write_stub_recipe(folder.with_name("second"))
    eventually(
        lambda: threshold(server) == 1.7 and server.inspect(stub_capture(0), "second").is_success
    )
    assert len(server.http.post("/v1/recipes/stub/rollback").json()["versions"]) == 2
    assert server.http.post("/v1/recipes/stub/rollback?version=../second").status_code == 404
    server.kill()
    server = start()
    assert threshold(server) == 1.5
    write_stub_recipe(folder, threshold=1.8)
    eventually(lambda: threshold(server) == 1.8)


def test_a_broken_recipe_is_reported_and_the_old_one_stays(start, tmp_path):
    server, folder = start(), tmp_path / "recipes" / "stub"
    write_stub_recipe(folder, threshold=9, golden_error=0.1)
    eventually(lambda: "when it was trained" in (problem(server) or ""))
    (folder / "model.onnx").write_bytes(b"half")
    eventually(lambda: "half copied" in problem(server))
    assert (threshold(server), server.metric("recipe_problem"), server.metric("ready")) == (
        1.5,
        1,
        1,
    )
    server.kill()
    server = start()
    assert threshold(server) == 1.5
    shutil.rmtree(folder)
    write_stub_recipe(folder, threshold=1.6)
    eventually(lambda: threshold(server) == 1.6 and not problem(server))


def test_a_fault_drops_readiness_until_a_replay_passes(start):
    server = start()

    def not_ready_after_a_fault():
        response = server.inspect(stub_capture(0, first=FAULT))
        assert (response.status_code, response.json()["error"]) == (503, "inference_fault")
        return server.http.get("/readyz").status_code == 503

    eventually(not_ready_after_a_fault)
    eventually(lambda: server.http.get("/readyz").is_success)
    assert server.inspect(stub_capture(0)).json()["verdict"] == "pass"


def test_with_nothing_sound_to_serve_it_says_why_and_stops(tmp_path):
    write_stub_recipe(tmp_path / "recipes" / "stub", golden_error=0.1)
    result = run("serve", "recipes", "--port", 0, cwd=tmp_path)
    assert result.returncode == 1
    assert "holds no recipe that can be served" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_manifest_saved_by_a_windows_editor_keeps_its_version(tmp_path):
    version, path = write_stub_recipe(tmp_path / "stub").version, tmp_path / "stub" / "recipe.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=8), "utf-8-sig", newline="\r\n")
    assert load_recipe(path.parent).version == version


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 2}, "format 2"),
        ({"threshold": float("nan")}, "threshold"),
        ({"treshold": 1}, "treshold"),
        ({"files": {"../secret.txt": ""}}, "files"),
        ({"files": {}}, "checksum"),
    ],
)
def test_a_bad_manifest_is_named(tmp_path, change, words):
    document = json.loads(write_stub_recipe(tmp_path / "stub").document)
    (tmp_path / "stub" / "recipe.json").write_text(json.dumps(document | change))
    with pytest.raises(RecipeError, match=words):
        load_recipe(tmp_path / "stub")
