"""Modbus TCP: blocks of registers for each station's latest result, its queue and its commands."""

import struct
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from pymodbus.constants import ExcCodes
from pymodbus.pdu import ModbusPdu
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from inspectline_models.errors import InspectlineError, UsageError
from inspectline_service.adapters.fieldbus.commands import Commands, Written
from inspectline_service.adapters.fieldbus.peers import Peers
from inspectline_service.adapters.fieldbus.signals import SignalBoard, Signals
from inspectline_service.names import ascii_text
from inspectline_service.settings import Settings

BLOCK = 100  # registers; one request reads up to 125
QUEUES, COMMANDS = 10_000, 20_000  # where those blocks start
_LAYOUT = struct.Struct(">6H2I2f5H2x96s64s")
_COMMAND_LAYOUT = struct.Struct(">2H96s100x")
_RECIPE, _COUNTER, _PART, _END = 0, 1, 2, 50  # in a block of commands
_READS, _WRITES = (3, 4), (6, 16)  # function codes, all of registers


def _words(packed: bytes) -> tuple[int, ...]:
    return struct.unpack(f">{BLOCK}H", packed)


def registers(signals: Signals) -> tuple[int, ...]:
    packed = _LAYOUT.pack(
        signals.ready,
        signals.busy,
        signals.heartbeat,
        signals.counter,
        signals.code,
        signals.error,
        signals.result_id % 2**32,
        signals.thousandths,
        signals.score,
        signals.threshold,
        signals.selected,
        signals.number,
        signals.announced,
        signals.queued,
        signals.dropped,
        ascii_text(signals.part).encode(),
        ascii_text(signals.recipe).encode(),
    )
    return _words(packed)


def _read_back(written: Written) -> tuple[int, ...]:
    return _words(_COMMAND_LAYOUT.pack(written.recipe, written.counter, written.part.encode()))


class _Registers:
    def __init__(self, board: SignalBoard, commands: Commands, settings: Settings) -> None:
        self._commands, self._stations, self._board = commands, board.stations, board
        self._blocks = {
            index: partial(self._latest, station) for index, station in enumerate(self._stations)
        }
        if settings.plc_writes and len(self._stations) > QUEUES // BLOCK:
            raise UsageError(f"with writing, Modbus has room for {QUEUES // BLOCK} stations")
        for index, station in enumerate(self._stations if settings.plc_writes else ()):
            self._blocks[QUEUES // BLOCK + index] = partial(self._oldest, station)
            self._blocks[COMMANDS // BLOCK + index] = partial(self._written, station)

    def _latest(self, station: str) -> tuple[int, ...]:
        return registers(self._board.read(station))

    def _oldest(self, station: str) -> tuple[int, ...]:
        return registers(self._board.read_queue(station))

    def _written(self, station: str) -> tuple[int, ...]:
        return _read_back(self._commands.written[station])

    async def read(self, _unit: int, _code: int, address: int, count: int) -> list[int] | ExcCodes:
        words: list[int] = []
        for index in range(address // BLOCK, (address + count - 1) // BLOCK + 1):
            if index not in self._blocks:
                return ExcCodes.ILLEGAL_ADDRESS
            words += self._blocks[index]()
        return words[address % BLOCK :][:count]

    async def write(
        self, peer: str, _unit: int, _code: int, address: int, words: Sequence[int]
    ) -> ExcCodes | None:
        index, first = divmod(address - COMMANDS, BLOCK)
        if not 0 <= index < len(self._stations) or first > _PART or first + len(words) > _END:
            return ExcCodes.ILLEGAL_ADDRESS
        given, part = dict(enumerate(words, first)), None
        if text := words[_PART - first :]:
            part, zero, _ = struct.pack(f">{len(text)}H", *text).decode("latin-1").partition("\0")
            if not zero and len(text) < _END - _PART:  # its start could name another part
                return ExcCodes.ILLEGAL_VALUE
        try:
            await self._commands.write(
                self._stations[index],
                f"Modbus at {peer}",
                given.get(_RECIPE),
                given.get(_COUNTER),
                part,
            )
        except InspectlineError as error:
            return ExcCodes.DEVICE_FAILURE if error.status >= 500 else ExcCodes.ILLEGAL_VALUE
        return None


class _Request(ModbusPdu):
    """pymodbus would answer several functions itself, with made-up data."""

    def __init__(
        self, sent: ModbusPdu, memory: _Registers, reader: bool, writer: str | None
    ) -> None:
        """`reader` is set for a read that is allowed, and `writer` for such a write."""
        super().__init__(True, sent.dev_id, sent.transaction_id)
        self.function_code = sent.function_code
        self._sent, self._memory, self._reader, self._writer = sent, memory, reader, writer

    async def build_response(self, *_datastore: object) -> ModbusPdu:
        if not (self._reader or self._writer):
            return self.respondExp(ExcCodes.ILLEGAL_FUNCTION)
        write = partial(self._memory.write, self._writer or "")
        return await self._sent.build_response(self._memory.read, write)


class _Server(ModbusTcpServer):
    """pymodbus's own datastore is not told who asks, so it goes unused."""

    def __init__(self, memory: _Registers, settings: Settings) -> None:
        unused = SimDevice(0, SimData(0, datatype=DataType.REGISTERS))  # 0 stands for any unit id
        super().__init__(unused, address=(settings.host, settings.modbus_port or 0))
        self._memory, self._peers = memory, Peers(settings)

    def callback_new_connection(self) -> ServerRequestHandler:
        handler = super().callback_new_connection()
        handler.trace_pdu = partial(self._screen, handler)
        return handler

    def _screen(self, handler: ServerRequestHandler, sending: bool, pdu: ModbusPdu) -> ModbusPdu:
        if sending:
            return pdu
        host = handler.transport.get_extra_info("peername")[0] if handler.transport else None
        writer = self._peers.writer(host) if host and pdu.function_code in _WRITES else None
        reader = bool(host and pdu.function_code in _READS and self._peers.may_read(host))
        return _Request(pdu, self._memory, reader, writer)


@asynccontextmanager
async def serve_modbus(
    board: SignalBoard, commands: Commands, settings: Settings
) -> AsyncIterator[None]:
    server = _Server(_Registers(board, commands, settings), settings)
    try:
        await server.serve_forever(background=True)
    except RuntimeError as error:
        raise UsageError(
            f"cannot listen for Modbus on {settings.host} port {settings.modbus_port}"
        ) from error
    try:
        yield
    finally:
        await server.shutdown()
