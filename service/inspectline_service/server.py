"""`inspectline serve`: the inspector with its adapters, in one process."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
import threading
from contextlib import AsyncExitStack, suppress

import uvicorn

from inspectline_models.errors import InferenceError, UsageError
from inspectline_service.adapters.console.feed import Feed
from inspectline_service.adapters.fieldbus.commands import Commands
from inspectline_service.adapters.fieldbus.signals import SignalBoard
from inspectline_service.adapters.http.access import Access, is_loopback
from inspectline_service.adapters.http.app import create_app
from inspectline_service.adapters.http.connections import limited_protocol
from inspectline_service.adapters.outbound.receivers import receivers_of, sending
from inspectline_service.core import Core, open_core
from inspectline_service.monitoring.logs import configure_logs
from inspectline_service.settings import Settings
from inspectline_service.upkeep import Upkeep

_KEEP_ALIVE_SECONDS = 12 * 3600  # a connection outlasts a shift's breaks
_SHUTDOWN_SECONDS = 60
_WATCH_SECONDS, _FATAL_SECONDS = 0.5, 10
_SWITCH_SECONDS = 0.0002  # a part waits this long for the interpreter, each time, behind a chore
log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    access, receivers = Access(settings), receivers_of(settings)
    configure_logs()
    with (
        bind(settings.host, settings.port) as listener,
        open_core(settings) as core,
        sending(core, receivers),
    ):
        _serve(core, access, listener)
    if core.catalog.fatal:
        raise InferenceError(core.catalog.fatal)


def _serve(core: Core, access: Access, listener: socket.socket) -> None:
    settings, feed, access.sign_outs = core.settings, Feed(core), core.sign_outs
    config = uvicorn.Config(
        create_app(core, access, feed),
        http=limited_protocol(settings),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    try:
        config.load()
    except OSError as error:
        raise UsageError(f"cannot use the TLS certificate and key: {error}") from error
    # uvicorn raises the signal again once it has stopped; that must not cut the clean-up short.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: None)
    server = uvicorn.Server(config)
    feed.stopping = lambda: server.should_exit
    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(_run(server, listener, core))


def bind(host: str, port: int) -> socket.socket:
    """The port is claimed first, to fail fast, and only listened on once the recipes are warm."""
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        raise UsageError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    return listener


async def _stop_if_fatal(server: uvicorn.Server, core: Core) -> None:
    """The supervisor then starts a new process, which is the only cure."""
    while not core.catalog.fatal:
        await asyncio.sleep(_WATCH_SECONDS)
    log.critical(core.catalog.fatal)
    server.should_exit = True
    last_resort = threading.Timer(_FATAL_SECONDS, os._exit, [1])  # a call to the GPU may hang
    last_resort.daemon = True
    last_resort.start()


async def _end_waits(server: uvicorn.Server, core: Core) -> None:
    while not server.should_exit:
        await asyncio.sleep(_WATCH_SECONDS)
    core.inspector.stop_waiting()


async def _run(server: uvicorn.Server, listener: socket.socket, core: Core) -> None:
    settings = core.settings
    board, commands = SignalBoard(core), Commands(core)
    unlisted = "fieldbus_readers" not in settings.model_fields_set and not settings.plc_writes
    if (
        (settings.modbus_port or settings.opcua_port)
        and unlisted
        and not is_loopback(settings.host)
    ):
        log.warning("only this machine may read the fieldbus; give --fieldbus-readers for a PLC")
    async with AsyncExitStack() as adapters:
        if settings.modbus_port:
            from inspectline_service.adapters.fieldbus.modbus import serve_modbus

            await adapters.enter_async_context(serve_modbus(board, commands, settings))
        if settings.opcua_port:
            from inspectline_service.adapters.fieldbus.opcua import serve_opcua

            await adapters.enter_async_context(serve_opcua(board, commands, settings))
        watch = await adapters.enter_async_context(AsyncExitStack())
        if settings.watch:
            from inspectline_service.adapters.watch.watcher import watching

            await watch.enter_async_context(watching(core, settings.watch))
        upkeep = Upkeep(core)
        chores = asyncio.gather(
            upkeep.run(), _stop_if_fatal(server, core), _end_waits(server, core)
        )
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()  # a full collection over everything imported would stall a part for 50 ms
        listener.listen(server.config.backlog)
        port = listener.getsockname()[1]
        log.info("listening on %s port %d", settings.host, port, extra={"fields": {"port": port}})
        await server.serve([listener])
        await watch.aclose()
        chores.cancel()
        with suppress(asyncio.CancelledError):
            await chores
        await upkeep.finish()
        await asyncio.to_thread(core.inspector.close)  # its threads report to this loop
