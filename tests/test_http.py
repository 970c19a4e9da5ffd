import base64
import io
import json
import select
import threading
import time
import uuid
from http.client import HTTPResponse
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from xxhash import xxh3_64_digest

from inspectline_models.heatmap import AnomalyMap
from inspectline_models.recipe import npy_bytes
from inspectline_service.adapters.http.huge_pages import FRESH_BYTES
from support import SLOW, eventually, fresh, stub_capture, tiff_bytes


@pytest.fixture
def station():
    return uuid.uuid4().hex


def test_a_reject_with_its_regions_heatmaps_and_capture(server, station):
    capture = stub_capture(1, defective=True)
    answer = server.inspect(capture, part="A17", station=station, heatmap="inline").json()
    version = server.http.get("/v1/recipes/stub").json()["version"]
    expected = {"part": "A17", "station": station, "recipe": "stub", "version": version}
    expected |= {"verdict": "reject", "code": 2, "score": 2.0, "threshold": 1.5}
    assert expected.items() <= answer.items()
    (region,) = answer["regions"]
    assert {"x": 20, "y": 10, "width": 4, "height": 3, "score": 2.0}.items() <= region.items()
    assert (region["area_px"], answer["region_count"], answer["defect_class"]) == (12, 1, None)
    png, home = server.http.get(answer["heatmap"]).content, f"/v1/results/{answer['id']}"
    assert base64.b64decode(answer.pop("heatmap_png")) == png
    assert server.http.get(home).json() == answer
    heatmap = np.load(io.BytesIO(server.http.get(f"{home}/heatmap.npy").content))
    np.testing.assert_allclose(heatmap, capture.max(0) / 100, rtol=1e-6)
    np.testing.assert_array_equal(
        np.load(io.BytesIO(server.http.get(answer["capture"]).content)), capture
    )


def test_the_heatmap_is_warm_only_over_the_threshold(server):
    for defective, warm_pixels in ((False, 0), (True, 12)):
        link = server.inspect(fresh(defective)).json()["heatmap"]
        colours = np.array(Image.open(io.BytesIO(server.http.get(link).content)).convert("RGB"))
        assert (colours[..., 0] > colours[..., 2]).sum() == warm_pixels


def test_every_kind_of_body_gives_the_same_score(server, station):
    capture = stub_capture(3)
    files = [
        (f"light{n}", (f"light{n}.npy", npy_bytes(capture[at])))
        for at, n in ((2, 10), (0, 1), (1, 2))
    ]
    route, stations = "/v1/recipes/stub/inspect", (f"{station}-{n}" for n in range(9))

    def send(body, **more):
        return server.inspect(body, station=next(stations), **more)

    def post(**form):
        return server.http.post(route, params={"station": next(stations)}, **form)

    answers = [
        send(capture, headers={"content-type": "text/html"}),
        send(capture, headers={"content-type": "application/x-www-form-urlencoded"}),
        send(np.moveaxis(capture, 0, 2), layout="hwc"),
        send(tiff_bytes(capture), headers={"content-type": "application/json"}),
        send(iter([npy_bytes(capture)[:100], npy_bytes(capture)[100:]])),
        post(files={"file": ("a.tif", tiff_bytes(capture))}, data={"note": "x"}),
        post(files=files),
    ]
    heatmaps = {server.http.get(each.json()["heatmap"]).content for each in answers}
    assert {each.json()["verdict"] for each in answers} == {"pass"}
    assert len(heatmaps) == 1


CUT_MULTIPART = b'--b\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'


@pytest.mark.parametrize(
    ("request_", "status", "error", "words"),
    [
        ({"body": b"123"}, 422, "wrong_shape", "2,304 bytes for 3x24x32"),
        ({"body": npy_bytes(stub_capture(0).astype("u2"))}, 422, "wrong_type", "uint8"),
        ({"body": tiff_bytes(stub_capture(0))[:-9]}, 422, "damaged_file", "TIFF"),
        ({"body": stub_capture(0)[::-1].copy()}, 422, "unhealthy_capture", "channel"),
        ({"body": bytes(2 << 20)}, 413, "too_large", "1,048,576"),
        ({"body": (bytes(1 << 16) for _ in range(40))}, 413, "too_large", "1,048,576"),
        ({"body": stub_capture(0), "recipe": "other"}, 404, "unknown_recipe", "['stub']"),
        ({"body": stub_capture(0), "layout": "whc"}, 400, "bad_request", "layout"),
        ({"body": stub_capture(0), "shape": "3,32,24"}, 422, "wrong_shape", "got 3x32x24"),
        (
            {
                "body": CUT_MULTIPART + stub_capture(0).tobytes(),
                "headers": {"content-type": "multipart/form-data; boundary=b"},
            },
            422,
            "damaged_file",
            "cut off",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_is_explained_stored_counted_and_hides_the_earlier_pass(
    server, station, request_, status, error, words
):
    assert server.inspect(stub_capture(4), part="P", station=station).json()["verdict"] == "pass"
    before = server.metric("errors_total", error=error)
    response = server.inspect(**request_, part="P", station=station)
    answer = response.json()
    assert (response.status_code, answer["verdict"], answer["code"]) == (status, "undecided", 3)
    assert answer["error"] == error
    assert words in answer["detail"]
    latest = server.http.get(f"/v1/stations/{station}/parts/P").json()
    assert (latest["verdict"], latest["error"]) == ("undecided", error)
    assert server.http.get(f"/v1/results/{latest['id']}").json()["error"] == error
    assert server.metric("errors_total", error=error) == before + 1


@pytest.mark.parametrize("names", [{"part": "x" * 97}, {"part": "a\nb"}, {"station": "a/b"}])
def test_names_that_a_plc_line_cannot_carry_are_refused(server, names):
    assert server.inspect(stub_capture(0), **names).status_code == 400


def test_history_is_filtered_and_paged(server, station):
    text = "<b>'; DROP TABLE results; --%"
    ids = [
        server.inspect(stub_capture(n, n % 2), station=station, part=f"{text}{n}").json()["id"]
        for n in range(5)
    ]

    def search(**query):
        return server.http.get("/v1/results", params={"station": station, **query}).json()

    first = search(limit=3)
    second = search(limit=3, before=first["next_before"])
    assert [each["id"] for each in first["results"] + second["results"]] == ids[::-1]
    assert second["next_before"] is None
    assert [each["id"] for each in search(verdict="reject")["results"]] == [ids[3], ids[1]]
    assert [each["part"] for each in search(part=f"{text}2")["results"]] == [f"{text}2"]
    assert len(search(since="2020-01-01")["results"]) == 5
    assert not search(until="2020-01-01T00:00:00Z")["results"]
    assert server.http.get("/v1/results/999999").json()["error"] == "not_found"


def test_metrics_cover_stages_verdicts_and_versions(server):
    server.inspect(fresh(), part="secret-part")
    for stage in ("queue", "decode", "inference", "record"):
        assert server.metric("stage_seconds_count", stage=stage, recipe="stub") > 0
    assert server.metric("request_seconds_bucket", le="0.05") > 0
    assert server.metric("verdicts_total", verdict="pass") > 0
    assert server.metric("recipe_info", recipe="stub") == server.metric("ready") == 1
    assert "secret-part" not in server.http.get("/metrics").text
    assert any(entry.get("device") in ("cpu", "cuda") for entry in server.entries())


def test_inference_blocks_neither_health_nor_metrics(server):
    with server.client() as http:
        slow = threading.Thread(
            target=server.inspect, args=(fresh(first=SLOW),), kwargs={"http": http}
        )
        slow.start()
        eventually(lambda: server.metric("queue_length"))
        assert server.http.get("/healthz").is_success
        assert server.http.get("/readyz").is_success
        assert server.metric("queue_length") == 1
        slow.join()


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
def test_the_server_loads_no_torch(server):
    libraries = Path(f"/proc/{server.process.pid}/maps").read_text()
    assert "onnxruntime" in libraries
    assert "libtorch" not in libraries


def test_slow_and_oversized_heads_and_bodies_are_cut_off(start):
    server = start("--upload-timeout", "0.3")
    with server.connect() as body, server.connect() as head, server.connect() as huge:
        body.sendall(b"POST /v1/recipes/stub/inspect HTTP/1.1\r\nContent-Length: 2304\r\n\r\nabc")
        head.sendall(b"GET /healthz HTTP/1.1\r\nX: ")
        huge.sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 40_000)
        assert huge.recv(99).startswith(b"HTTP/1.1 400")
        assert body.recv(99).startswith(b"HTTP/1.1 408")
        assert head.recv(99) == b""


def test_a_body_on_huge_pages_arrives_byte_for_byte(start):
    server, body = start(), np.random.default_rng(0).bytes(FRESH_BYTES + 12_345)
    answer = server.inspect(body, part="A").json()
    assert f"got {len(body):,} bytes" in answer["detail"]
    assert xxh3_64_digest(server.http.get(answer["capture"]).content) == xxh3_64_digest(body)


@pytest.mark.parametrize("step", [1, 3, 8, 40])
def test_a_coarser_map_has_the_peak_of_each_block(step):
    cells = np.random.default_rng(0).random((13, 30), np.float32)
    peaks = [
        [cells[y : y + step, x : x + step].max() for x in range(0, 30, step)]
        for y in range(0, 13, step)
    ]
    assert np.array_equal(AnomalyMap(cells, 1, cells.shape).coarser(step).cells, peaks)


def test_idle_connections_give_way_to_new_ones(start):
    server = start("--max-connections", "4")
    leaked = [server.connect() for _ in range(12)]
    time.sleep(0.1)
    assert server.inspect(stub_capture(0)).json()["verdict"] == "pass"
    closed, _, _ = select.select(leaked, [], [], 1)
    assert len(closed) == 9
    for connection in leaked:
        connection.close()


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("together", [False, True])
def test_an_offer_of_http_2_is_declined_and_the_part_gets_its_verdict(server, chunked, together):
    offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk"
    framing = "Transfer-Encoding: chunked" if chunked else "Content-Length: 2304"
    head = f"POST /v1/recipes/stub/inspect HTTP/1.1\r\n{offer}\r\n{framing}\r\n\r\n".encode()
    with server.connect() as connection:
        for defective, verdict in ((False, "pass"), (True, "reject")):  # and the connection lasts
            body = fresh(defective).tobytes()
            body = b"900\r\n%s\r\n0\r\n\r\n" % body if chunked else body
            for piece in [head + body] if together else [head[:40], head[40:], body]:
                connection.sendall(piece)
                time.sleep(0.01)
            response = HTTPResponse(connection)
            response.begin()
            assert (response.status, json.load(response)["verdict"]) == (200, verdict)


@pytest.mark.parametrize(
    ("query", "fields", "named"),
    [
        ("Part=P&station={}", {}, "Part"),
        ("part=P&STATION={}", {}, "STATION"),
        ("part=P&deadline=1&station={}", {}, "deadline"),
        ("part=P&part=Q&station={}", {}, "part"),
        ("station={}", {"part": "P"}, "part"),
        ("part=P&station={}", {"Deadline_ms": "1"}, "deadline_ms"),
    ],
)
def test_a_misspelt_or_misplaced_parameter_is_refused_by_name_and_hides_the_earlier_pass(
    server, station, query, fields, named
):
    assert server.inspect(fresh(), part="P", station=station).json()["verdict"] == "pass"
    route = f"/v1/recipes/stub/inspect?{query.format(station)}"
    answer = server.http.post(route, files={"file": fresh().tobytes()}, data=fields).json()
    assert (answer["error"], answer["detail"].partition(":")[0]) == ("bad_request", named)
    assert server.http.get(f"/v1/stations/{station}/parts/P").json()["verdict"] == "undecided"


@pytest.mark.parametrize(
    ("method", "route"),
    [
        ("GET", "stations/s/parts/P?After=5"),
        ("GET", "results?verdicts=reject"),
        ("POST", "recipes/stub/rollback?to=abc"),
        ("PUT", "recipes/stub/parts/P/channels/0?deadline=1"),
    ],
)
def test_every_route_refuses_a_parameter_that_it_lacks(server, method, route):
    response = server.http.request(method, f"/v1/{route}")
    assert (response.status_code, "no such parameter" in response.json()["detail"]) == (400, True)


def test_readiness_can_be_asked_of_one_recipe(server):
    statuses = [server.http.get(f"/readyz?recipe={name}").status_code for name in ("stub", "other")]
    assert (statuses, server.metric("recipe_ready", recipe="stub")) == ([200, 404], 1)


def test_a_review_that_names_what_it_replaces_cannot_overwrite_another(server):
    route = f"/v1/results/{server.inspect(fresh(True)).json()['id']}/label"
    assert server.http.put(f"{route}?label=dent&replaces=-").json()["label"] == "dent"
    second = server.http.put(f"{route}?label=good&replaces=-")
    assert (second.status_code, "now marked dent" in second.json()["detail"]) == (409, True)
    assert server.http.delete(f"{route}?replaces=good").status_code == 409
    assert server.http.delete(f"{route}?replaces=dent").json()["label"] is None
    assert server.http.put("/v1/results/999999/label?label=good&replaces=-").status_code == 404
