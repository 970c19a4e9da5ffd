"""Two real servers behind nginx, sharing a real PostgreSQL and a real S3 server."""

import io
import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from inspectline_models.recipe import npy_bytes
from inspectline_service.store.database import Database
from inspectline_service.store.schema import metadata
from programs import Postgres, nginx, seaweedfs
from support import Server, eventually, free_port, live_line, run, stub_capture, write_stub_recipe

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
            response = cluster.inspect(
                stub_capture(number, number % 3 == 0), station=station, part=number
            )
            if response.status_code != 502:  # those in hand at the kill get no verdict
                answers.append(response.raise_for_status().json())

    def every_station_is_answered():
        start = len(answers)
        eventually(lambda: {each["station"] for each in answers[start:]} == set(STATIONS), 30)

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
        assert replica.inspect(stub_capture(2), station=station).json()["verdict"] == "pass"


def test_the_quota_drops_captures_from_the_bucket_and_keeps_results(cluster):
    cluster.replicas[0].kill()
    cluster.replicas[0] = small = cluster.start(0, "--max-disk-gb", "0.00001")
    answers = [small.inspect(stub_capture(seed, defective=True)).json() for seed in range(10)]
    eventually(lambda: small.http.get(answers[0]["capture"]).status_code == 404)
    assert small.http.get(answers[-1]["capture"]).is_success
    assert len(small.http.get("/v1/results").json()["results"]) == 10
