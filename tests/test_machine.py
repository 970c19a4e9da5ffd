"""`doctor` and `bench`."""

import json
import os
import socket
import time

from inspectline_service.bench import measure
from support import free_port, run, write_stub_recipe


def test_doctor_names_each_problem_with_a_remedy_and_changes_nothing(tmp_path):
    write_stub_recipe(tmp_path / "recipes" / "stub")
    sound = run("doctor", "recipes", "--port", free_port(), "--device", "cpu", cwd=tmp_path)
    assert (sound.returncode, "\nproblem" in sound.stdout) == (0, False)
    assert [path.name for path in tmp_path.iterdir()] == ["recipes"]

    (tmp_path / "recipes" / "stub" / "model.onnx").write_bytes(b"half")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = ["--port", taken.getsockname()[1], "--line-token", "short", "--data", os.devnull]
        options += ["--database", f"postgresql://line:secret@127.0.0.1:{free_port()}/line"]
        result = run("doctor", "recipes", *options, cwd=tmp_path)
    lines = result.stdout.splitlines()
    problems = [index for index, line in enumerate(lines) if line.startswith("problem")]
    subjects = [lines[index][9:].partition(":")[0] for index in problems]
    assert (result.returncode, subjects) == (
        1,
        ["recipe stub", "disk", "database", "HTTP port", "access"],
    )
    assert all(lines[index + 1].startswith(" " * 9) for index in problems)
    assert "secret" not in result.stdout + result.stderr


def test_bench_times_each_stage_in_a_store_of_its_own(tmp_path):
    write_stub_recipe(tmp_path / "stub")
    production = os.environ | {"INSPECTLINE_DATABASE": f"sqlite:///{tmp_path}/production.db"}
    result = run("bench", "stub", "--seconds", "0.3", "--json", cwd=tmp_path, env=production)
    runs = json.loads(result.stdout)["runs"]
    assert list(runs) == ["back to back", "10 parts a second", "8 clients"]
    for each in runs.values():
        assert list(each["milliseconds"]) == ["request", "queue", "decode", "inference", "record"]
    assert runs["10 parts a second"]["requests"] <= 4
    assert [path.name for path in tmp_path.iterdir()] == ["stub"]


def test_a_paced_run_counts_the_wait_behind_a_slow_answer(server):
    run = measure(server.port, lambda _: time.sleep(0.05), seconds=0.5, rate=100)
    assert run.milliseconds["request"].p99 > 250
