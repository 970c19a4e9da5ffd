import resource
import shutil
import socket
import struct
import subprocess
import threading
import time

import pytest
from pymodbus.client import ModbusTcpClient

from inspectline_service.adapters.fieldbus.peers import Peers
from inspectline_service.settings import Settings
from support import eventually, free_port, stub_capture


@pytest.fixture
def modbus(start):
    port = free_port()
    server = start("--modbus-port", port, "--stations", "left,right")
    with ModbusTcpClient("127.0.0.1", port=port) as client:
        yield server, client, port


def block(client, station):
    words = client.read_holding_registers(100 * station, count=100).registers
    names = "ready busy heartbeat counter code error id thousandths score threshold part recipe"
    values = struct.unpack(">6H2I2f12x96s64s", struct.pack(">100H", *words))
    texts = [text.rstrip(b"\0").decode() for text in values[-2:]]
    return dict(zip(names.split(), [*values[:-2], *texts], strict=True))


def test_each_station_has_its_block_and_nothing_can_be_written(modbus):
    server, client, port = modbus
    key = server.inspect(stub_capture(1, defective=True), part="A17", station="right").json()["id"]
    server.inspect(stub_capture(1, defective=True), part="A17", station="right")  # a retry
    expected = {"ready": 1, "busy": 0, "counter": 1, "code": 2, "error": 0, "id": key}
    expected |= {"thousandths": 1334, "score": 2, "threshold": 1.5, "part": "A17", "recipe": "stub"}
    assert expected.items() <= block(client, 1).items()
    assert (block(client, 0)["code"], block(client, 0)["counter"]) == (0, 0)
    assert client.write_register(104, 1).isError()
    assert client.read_holding_registers(199, count=2).isError()
    assert client.read_input_registers(104).registers == [2]
    # Files, the FIFO queue, diagnostics and the server's id: pymodbus would make up answers.
    requests = ["140706000400010002", "150906000400070001beef", "1804de", "07", "0800000000", "11"]
    with socket.create_connection(("127.0.0.1", port), timeout=20) as raw:
        for request in map(bytes.fromhex, requests):
            raw.sendall(struct.pack(">3HB", 1, 0, len(request) + 1, 1) + request)
            assert raw.recv(99)[7:] == bytes([request[0] | 0x80, 1])


def test_a_verdict_is_withdrawn_while_its_part_is_inspected_again(modbus):
    server, client, _ = modbus
    server.inspect(stub_capture(1), part="A", station="left")
    server.http.put(
        "/v1/recipes/stub/parts/A/channels/0?station=left", content=stub_capture(2)[0].tobytes()
    )
    assert {"busy": 1, "code": 0}.items() <= block(client, 0).items()


def test_part_and_verdict_are_read_as_one_set(modbus):
    server, client, _ = modbus

    def line():
        for number in range(300):
            server.inspect(stub_capture(number, number % 2), part=number, station="left")

    thread, readings = threading.Thread(target=line), []
    thread.start()
    while thread.is_alive():
        readings.append(block(client, 0))
    seen = {(int(each["part"]), each["code"], each["counter"]) for each in readings if each["code"]}
    assert len(seen) > 20
    assert all((code, counter) == (1 + part % 2, part + 1) for part, code, counter in seen)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_the_heartbeat_stops_while_it_is_not_ready(modbus):
    server, client, _ = modbus
    first = block(client, 0)["heartbeat"]
    eventually(lambda: block(client, 0)["heartbeat"] != first)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    server.inspect(stub_capture(1), station="left")
    stopped = block(client, 0)
    time.sleep(0.6)  # over two beats
    assert block(client, 0) == stopped
    assert (stopped["ready"], stopped["code"], stopped["error"]) == (0, 3, 32)


@pytest.mark.skipif(not shutil.which("mbpoll"), reason="needs mbpoll")
def test_an_independent_client_reads_the_same(modbus):
    server, _, port = modbus
    server.inspect(stub_capture(1, defective=True), part="A17", station="left")

    def poll(*options):
        command = ["mbpoll", "-1", "-0", "-q", "-p", str(port), *options, "127.0.0.1"]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return [line.split()[1] for line in output.splitlines() if line.startswith("[")]

    assert poll("-r", "3", "-c", "3") == ["1", "2", "0"]
    assert poll("-r", "10", "-c", "2", "-t", "4:float", "-B") == ["2", "1.5"]
    assert poll("-r", "20", "-c", "2", "-t", "3:hex") == ["0x4131", "0x3700"]


def test_opc_ua_shows_the_same_and_is_read_only(start):
    sync = pytest.importorskip("asyncua.sync")
    from asyncua import ua

    port = free_port()
    server = start("--opcua-port", port, "--stations", "left")
    with sync.Client(f"opc.tcp://127.0.0.1:{port}/") as client:
        names = ("PartId", "VerdictCode", "Score", "ResultCounter", "Recipe", "Ready", "Busy")
        nodes = [client.get_node(f"ns=2;s=left/{name}") for name in names]
        for count, defective in enumerate((False, True), 1):
            answer = server.inspect(
                stub_capture(count, defective), part=f"P{count}", station="left"
            ).json()
            expected = [f"P{count}", answer["code"], answer["score"], count, "stub", True, False]
            assert client.read_values(nodes) == expected
        assert ":inspectline:" in client.get_namespace_array()[1]
        with pytest.raises(ua.UaStatusCodeError):
            nodes[1].write_value(ua.Variant(1, ua.VariantType.UInt16))
        heartbeat = client.get_node("ns=2;s=left/Heartbeat")
        first = heartbeat.read_value()
        eventually(lambda: heartbeat.read_value() != first)


def test_only_this_machine_and_the_named_addresses_may_read():
    def readers(**options):
        peers = Peers(Settings(recipes="recipes", modbus_port=502, **options))
        hosts = ("127.0.0.1", "::1", "::ffff:192.0.2.5", "192.0.2.5", "192.0.2.99")
        return [peers.may_read(host) for host in hosts]

    assert readers() == [True, True, False, False, False]
    assert readers(modbus_writers="192.0.2.5") == [True, True, True, True, False]
    assert readers(fieldbus_readers="192.0.2.0/28") == [False, False, True, True, False]


@pytest.mark.slow
def test_an_address_that_is_no_reader_learns_nothing_of_a_part(start):
    sync = pytest.importorskip("asyncua.sync")
    from asyncua import ua

    modbus, opcua = free_port(), free_port()
    server = start(
        "--modbus-port", modbus, "--opcua-port", opcua, "--fieldbus-readers", "127.0.0.2"
    )
    server.inspect(stub_capture(1), part="A17")
    with ModbusTcpClient("127.0.0.1", port=modbus) as client:
        assert client.read_holding_registers(0, count=100).exception_code == 1
    with ModbusTcpClient("127.0.0.1", port=modbus, source_address=("127.0.0.2", 0)) as client:
        assert block(client, 0)["part"] == "A17"
    with (
        pytest.raises(ua.UaStatusCodeError, match="BadUserAccessDenied"),
        sync.Client(f"opc.tcp://127.0.0.1:{opcua}/"),
    ):
        pass
    assert "127.0.0.1 may not read the fieldbus" in server.log.read_text()
