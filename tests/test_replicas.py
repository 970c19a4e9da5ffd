"""Two real servers behind nginx, sharing a real PostgreSQL and a real S3 server."""

import io
import itertools
import os
import shutil
import signal
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import numpy as np
import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from inspectline_models.captures.decode import Capture
from inspectline_models.recipe import npy_bytes
from inspectline_service.results import Order
from inspectline_service.store.database import Database
from inspectline_service.store.schema import metadata
from plant import Plant, said
from programs import Postgres, nginx, seaweedfs
from support import (
    Server,
    eventually,
    free_port,
    fresh,
    live_line,
    run,
    stub_capture,
    write_stub_recipe,
)

pytestmark = pytest.mark.slow
STATIONS = [f"cam{index}" for index in range(16)]


@pytest.fixture(scope="module")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as variables:
        yield variables


class Cluster:
    """Only the first replica has the recipe's folder."""

    def __init__(self, home, variables):
        self.home, self.env, self.ports = home, os.environ | variables, [free_port(), free_port()]
        write_stub_recipe(home / "recipes0" / "stub")
        (home / "recipes1").mkdir()
        self.replicas = []

    def start(self, index, *options):
        recipes, data = self.home / f"recipes{index}", self.home / f"data{index}"
        return Server(recipes, data, "--port", self.ports[index], *options, env=self.env)

    def inspect(self, body, **query):
        return self.replicas[0].inspect(body, http=self.http, **query)

    def served(self):
        return {each.http.get("/v1/recipes/stub").json().get("threshold") for each in self.replicas}


@pytest.fixture
def cluster(tmp_path, postgres, s3):
    urls = {"DATABASE": postgres.new_database(), "OBJECTS": f"s3://line/{tmp_path.name}"}
    cluster = Cluster(tmp_path, s3 | {f"INSPECTLINE_{name}": url for name, url in urls.items()})
    try:
        for index in range(2):
            cluster.replicas.append(cluster.start(index))
        with (
            nginx(tmp_path, cluster.ports) as url,
            httpx.Client(base_url=url, trust_env=False, timeout=30) as cluster.http,
        ):
            yield cluster
    finally:
        for replica in cluster.replicas:
            replica.kill()


def test_the_migrations_build_the_schema(tmp_path, postgres):
    with (
        closing(Database(tmp_path, postgres.new_database())) as database,
        database.writing() as connection,
    ):
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_any_replica_answers_for_any_result_and_shows_the_whole_line(cluster, tmp_path):
    bad = stub_capture(1, defective=True)
    answers = [cluster.inspect(bad, station=station, part="A").json() for station in STATIONS]
    assert all(replica.metric("verdicts_total") for replica in cluster.replicas)
    for replica, answer in itertools.product(cluster.replicas, answers):
        assert replica.http.get(f"/v1/stations/{answer['station']}/parts/A").json() == answer
        assert np.array_equal(np.load(io.BytesIO(replica.http.get(answer["capture"]).content)), bad)
        assert replica.inspect(bad, station=answer["station"], part="A").json() == answer
    for http in (cluster.http, *(replica.http for replica in cluster.replicas)):
        assert {each["name"] for each in live_line(http)["stations"]} == set(STATIONS)
    assert not list(tmp_path.glob("data*/captures")) + list(tmp_path.glob("data*/results.db"))

    cluster.http.put(
        f"/v1/results/{answers[0]['id']}/label?label=dent&note=a%00b"
    ).raise_for_status()
    assert cluster.http.get("/v1/recipes/stub/reviews").json()["rates"]["rejects"]["reviewed"] == 1
    assert len(cluster.http.get("/v1/recipes/stub/scores").json()["recent"]) == len(STATIONS)
    assert (
        len(cluster.http.get("/v1/results?review=pending").json()["results"]) == len(STATIONS) - 1
    )
    assert cluster.http.get("/v1/results?part=%00").json()["results"] == []
    assert (
        "1 dent"
        in run("dataset", "export", tmp_path / "out", "--data", tmp_path, env=cluster.env).stdout
    )
    doctor = run("doctor", tmp_path / "recipes0", "--port", "0", env=cluster.env).stdout
    assert "ok       database: postgresql" in doctor
    assert "ok       objects" in doctor


def test_a_station_keeps_to_one_replica(cluster):
    capture = stub_capture(1)
    for station in STATIONS:
        route, query = "/v1/recipes/stub/parts/A/channels", {"station": station}
        cluster.inspect(stub_capture(2), part="A", **query)
        for number in range(3):
            assert cluster.http.get(f"/v1/stations/{station}/parts/A").is_success == (number == 0)
            response = cluster.http.put(
                f"{route}/{number}", content=capture[number].tobytes(), params=query
            )
        assert response.json()["verdict"] == "pass"


def test_a_pass_that_one_replica_repeated_yields_to_a_newer_reject_on_the_other(cluster):
    one, other = cluster.replicas
    for _ in range(2):
        one.inspect(stub_capture(1), part="A")
    other.inspect(stub_capture(2, defective=True), part="A")
    assert one.http.get("/v1/stations/default/parts/A").json()["verdict"] == "reject"


@pytest.mark.parametrize("slow", ["pass", "retry"])
def test_a_slow_pass_on_one_replica_yields_to_a_later_reject_on_the_other(tmp_path, postgres, slow):
    shared = {"database": postgres.new_database(), "objects": (tmp_path / "objects").as_uri()}
    with Plant(tmp_path / "one", **shared) as one, Plant(tmp_path / "other", **shared) as other:
        good, inspector = fresh(), one.core.inspector
        if slow == "retry":
            one.inspect(good, "A")
        attempt = inspector.begin(Order("stub", part="A"))
        later = other.inspect(fresh(defective=True) if slow == "pass" else b"junk", "A")
        assert said(one.run(inspector.inspect(attempt, Capture(good))).result) == "mixed_attempts"
        one.core.attempts.settle()
        assert one.look_up("A") == other.look_up("A") == later
        assert one.inspect(fresh(), "A").id == other.look_up("A").id


def test_a_replica_that_dies_in_an_attempt_leaves_no_earlier_pass_standing(cluster):
    one, other = cluster.replicas
    look_up = "/v1/stations/default/parts/A"
    assert one.inspect(fresh(), part="A").json()["verdict"] == "pass"
    assert other.http.get(look_up).json()["verdict"] == "pass"
    one.http.put("/v1/recipes/stub/parts/A/channels/0", content=fresh()[0].tobytes())
    eventually(lambda: other.http.get(look_up).status_code == 404)
    one.kill()
    assert other.http.get(look_up).json()["error"] == "no_result"


def test_replicas_see_no_pass_while_a_later_attempt_is_open_until_it_is_a_retry(tmp_path, postgres):
    shared = {"database": postgres.new_database(), "objects": (tmp_path / "objects").as_uri()}
    with Plant(tmp_path / "one", **shared) as one, Plant(tmp_path / "other", **shared) as other:
        capture, inspector = Capture(fresh()), one.core.inspector
        first, second = (inspector.begin(Order("stub", part="A")) for _ in range(2))
        passed = one.run(inspector.inspect(first, capture)).result
        eventually(lambda: other.look_up("A") is None)
        assert one.run(inspector.inspect(second, capture)).retry
        one.core.attempts.tell_replicas(("default", "A"))  # as one that comes late
        assert (passed.verdict, other.look_up("A")) == ("pass", passed)


def test_thresholds_rollbacks_and_new_folders_reach_every_replica(cluster, tmp_path):
    one, other = cluster.replicas
    version = other.http.get("/v1/recipes/stub").json()["version"]
    other.http.post("/v1/recipes/stub/threshold", params={"threshold": 1.7, "version": version})
    eventually(lambda: cluster.served() == {1.7})
    one.http.post("/v1/recipes/stub/rollback")
    eventually(lambda: cluster.served() == {1.5})
    shutil.copytree(tmp_path / "recipes0" / "stub", tmp_path / "stale" / "stub")
    write_stub_recipe(tmp_path / "recipes0" / "stub", threshold=1.9)
    eventually(lambda: cluster.served() == {1.9})
    other.kill()  # and comes back from an old disk image, whose folder must not undo that
    shutil.rmtree(tmp_path / "data1")
    (tmp_path / "stale").replace(tmp_path / "recipes1")
    cluster.replicas[1] = cluster.start(1)
    assert cluster.served() == {1.9}
    actions = [each["action"] for each in one.http.get("/v1/audit").json()["entries"]]
    assert actions == ["folder", "rollback", "threshold", "folder"]


def at_once(cluster, send):
    """The answers of both replicas to `send(http, index)`, the winner's first."""
    barrier = threading.Barrier(2)

    def call(index):
        barrier.wait(30)
        return send(cluster.replicas[index].http, index)

    with ThreadPoolExecutor(2) as pool:
        answers = sorted(pool.map(call, range(2)), key=lambda each: each.status_code)
    assert [each.status_code for each in answers] == [200, 409], answers[-1].text
    return answers[0].json()


def test_of_two_conflicting_changes_on_two_replicas_exactly_one_is_made(cluster):
    home = "/v1/recipes/stub"
    now = cluster.replicas[0].http.get(home).json()
    for turn in range(12):

        def change(http, index, turn=turn, seen=now["version"], back=now["previous"]):
            if back and index == turn % 3:
                return http.post(f"{home}/rollback", params={"replaces": seen})
            asked = {"threshold": 1.51 + turn / 50 + index / 100, "version": seen}
            return http.post(f"{home}/threshold", params=asked)

        now = at_once(cluster, change)
    eventually(lambda: cluster.served() == {now["threshold"]})
    entries = cluster.http.get("/v1/audit").json()["entries"]
    assert len(entries) == 13
    assert all(new["previous"] == old["version"] for new, old in itertools.pairwise(entries))


def test_of_two_reviews_on_two_replicas_exactly_one_is_kept(cluster):
    for _ in range(12):
        home = f"/v1/results/{cluster.inspect(fresh(defective=True)).json()['id']}"

        def review(http, index, home=home):
            return http.put(f"{home}/label?label={('good', 'dent')[index]}&replaces=-")

        kept = at_once(cluster, review)["label"]
        assert {each.http.get(home).json()["label"] for each in cluster.replicas} == {kept}


def test_a_backup_moves_a_store_from_postgresql_to_sqlite_and_back(cluster, postgres, tmp_path):
    bodies = (fresh(), fresh(defective=True), b"junk")
    answers = [cluster.inspect(body, part="A").json() for body in bodies]
    query = {"threshold": 1.7, "version": answers[0]["version"]}
    cluster.http.post("/v1/recipes/stub/threshold", params=query).raise_for_status()
    urls = {"DATABASE": postgres.new_database(), "OBJECTS": f"s3://line/{tmp_path.name}-again"}
    again = cluster.env | {f"INSPECTLINE_{name}": url for name, url in urls.items()}
    for step, file, env in (
        ("backup", "one.zip", cluster.env),
        ("restore", "one.zip", None),
        ("backup", "two.zip", None),
        ("restore", "two.zip", again),
    ):
        result = run(step, file, "--data", "local" if env is None else "own", cwd=tmp_path, env=env)
        assert "3 results" in result.stdout, result.stderr
    assert "already holds" in run("restore", "two.zip", cwd=tmp_path, env=again).stderr
    with closing(Server(tmp_path / "recipes1", tmp_path / "own", env=again)) as server:
        assert server.http.get("/v1/results").json()["results"] == answers[::-1]
        assert server.http.get(answers[2]["capture"]).content == b"junk"
        new = server.inspect(fresh(), part="A").json()
        assert (new["threshold"], new["id"] > 10_000) == (1.7, True)
        assert server.http.post("/v1/recipes/stub/rollback").json()["threshold"] == 1.5


@pytest.mark.parametrize("trouble", ["hung", "locked"])
def test_a_database_that_does_not_answer_fails_the_part_and_heals(tmp_path, postgres, trouble):
    """Without a limit of its own, the server would wait for as long as the test does."""
    url = postgres.new_database()
    write_stub_recipe(tmp_path / "recipes" / "stub")
    with (
        closing(Server(tmp_path / "recipes", tmp_path / "data", "--database", url)) as server,
        psycopg.connect(url) as own,
    ):
        assert server.inspect(fresh()).json()["verdict"] == "pass"
        others = "SELECT pid FROM pg_stat_activity WHERE datname = %s AND pid <> pg_backend_pid()"
        hung = own.execute(others, [own.info.dbname]).fetchall() if trouble == "hung" else []
        if trouble == "locked":
            own.execute("LOCK TABLE results")
        try:
            for (backend,) in hung:  # the kernel still answers TCP for them
                os.kill(backend, signal.SIGSTOP)
            assert server.inspect(fresh()).json()["error"] == "store_failed"
        finally:
            for (backend,) in hung:
                os.kill(backend, signal.SIGCONT)
        own.rollback()
        eventually(lambda: server.http.get("/readyz").is_success, 60)
        assert server.inspect(fresh()).json()["verdict"] == "pass"


def test_references_reach_every_replica(cluster, tmp_path, belt_recipe):
    shutil.copytree(belt_recipe, tmp_path / "recipes0" / "belt")
    eventually(
        lambda: all(each.http.get("/v1/recipes/belt").is_success for each in cluster.replicas)
    )
    one, other = (each.http for each in cluster.replicas)
    dark = np.load(belt_recipe / "references/dark.npy") + 1
    key = one.put("/v1/recipes/belt/references/dark?layout=chw", content=npy_bytes(dark)).json()[
        "references"
    ]
    eventually(lambda: other.get("/v1/recipes/belt").json()["references"] == key == 1)


def test_killing_a_replica_under_load_loses_no_answered_result(cluster):
    answers, stop = [], threading.Event()

    def line(stations):
        for number, station in zip(range(20_000), itertools.cycle(stations)):
            if stop.is_set():
                return
            # Those in hand at the kill get no verdict, or one that is cut off.
            with suppress(httpx.RemoteProtocolError, httpx.ReadError):
                response = cluster.inspect(
                    stub_capture(number, number % 3 == 0), station=station, part=number
                )
                if response.status_code != 502:
                    answers.append(response.raise_for_status().json())

    def every_station_is_answered():
        start = len(answers)

        def answered():
            for each in filter(Future.done, lines):
                each.result()  # says why its line has stopped
            return {each["station"] for each in answers[start:]} == set(STATIONS)

        eventually(answered, 30)

    with ThreadPoolExecutor(4) as pool:
        lines = [pool.submit(line, STATIONS[index::4]) for index in range(4)]
        try:
            for index in (0, 1):
                every_station_is_answered()
                cluster.replicas[index].kill()
                every_station_is_answered()
                cluster.replicas[index] = cluster.start(index)
                eventually(lambda index=index: cluster.replicas[index].metric("verdicts_total"))
        finally:
            stop.set()
    assert [each.result() for each in lines] == [None] * 4
    assert len({answer["id"] for answer in answers}) == len(answers)
    for answer in answers:
        assert cluster.http.get(f"/v1/results/{answer['id']}").json() == answer
        assert answer["capture"] is None or cluster.http.get(answer["capture"]).is_success


def test_a_database_outage_passes_no_part_and_heals(cluster, postgres):
    def ready():
        return {replica.http.get("/readyz").is_success for replica in cluster.replicas}

    for station in STATIONS:
        assert cluster.inspect(stub_capture(0), station=station, part="A").json()["code"] == 1
    postgres.crash()
    try:
        eventually(lambda: ready() == {False})
        for station in STATIONS:
            answer = cluster.inspect(stub_capture(1), station=station, part="A").json()
            assert (answer["verdict"], answer["error"]) == ("undecided", "store_failed")
            assert cluster.http.get(f"/v1/stations/{station}/parts/A?format=plc").text[0] == "3"
    finally:
        postgres.start()
    eventually(lambda: ready() == {True})
    for replica, station in itertools.product(cluster.replicas, STATIONS):  # the old pass is void
        route = f"/v1/stations/{station}/parts/A?format=plc"
        eventually(lambda replica=replica, route=route: replica.http.get(route).text[0] in "03")
        assert replica.inspect(fresh(), station=station).json()["verdict"] == "pass"


def test_the_quota_drops_captures_from_the_bucket_and_keeps_results(cluster):
    cluster.replicas[0].kill()
    cluster.replicas[0] = small = cluster.start(0, "--max-disk-gb", "0.00001")
    answers = [small.inspect(stub_capture(seed, defective=True)).json() for seed in range(10)]
    eventually(lambda: small.http.get(answers[0]["capture"]).status_code == 404)
    assert small.http.get(answers[-1]["capture"]).is_success
    assert len(small.http.get("/v1/results").json()["results"]) == 10
