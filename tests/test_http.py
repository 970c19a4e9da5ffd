import base64
import io
import select
import threading
import time
import uuid
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from inspectline_models.recipe import npy_bytes
from support import SLOW, eventually, stub_capture, tiff_bytes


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
    assert answer["regions"] == [{"x": 20, "y": 10, "width": 4, "height": 3, "score": 2.0}]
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
        link = server.inspect(stub_capture(2, defective)).json()["heatmap"]
        colours = np.array(Image.open(io.BytesIO(server.http.get(link).content)).convert("RGB"))
        assert (colours[..., 0] > colours[..., 2]).sum() == warm_pixels


def test_every_kind_of_body_gives_the_same_score(server):
    capture = stub_capture(3)
    files = [
        (f"light{n}", (f"light{n}.npy", npy_bytes(capture[at])))
        for at, n in ((2, 10), (0, 1), (1, 2))
    ]
    route = "/v1/recipes/stub/inspect"
    answers = [
        server.inspect(capture, headers={"content-type": "text/html"}),
        server.inspect(capture, headers={"content-type": "application/x-www-form-urlencoded"}),
        server.inspect(np.moveaxis(capture, 0, 2), layout="hwc"),
        server.inspect(tiff_bytes(capture), headers={"content-type": "application/json"}),
        server.inspect(iter([npy_bytes(capture)[:100], npy_bytes(capture)[100:]])),
        server.http.post(route, files={"file": ("a.tif", tiff_bytes(capture))}, data={"note": "x"}),
        server.http.post(route, files=files),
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
    server.inspect(stub_capture(5), part="secret-part")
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
            target=server.inspect, args=(stub_capture(6, first=SLOW),), kwargs={"http": http}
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


def test_idle_connections_give_way_to_new_ones(start):
    server = start("--max-connections", "4")
    leaked = [server.connect() for _ in range(12)]
    time.sleep(0.1)
    assert server.inspect(stub_capture(0)).json()["verdict"] == "pass"
    closed, _, _ = select.select(leaked, [], [], 1)
    assert len(closed) == 9
    for connection in leaked:
        connection.close()
