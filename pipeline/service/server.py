"""The service's lifetime: its socket, its store and its pipeline, from start to signal."""

import asyncio
import os
import re
import socket
import threading
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext

import anyio
import uvicorn

from streamocr import ConfigError, Pipeline, SetupError
from streamocr.pipeline.config.service import ServiceSettings
from streamocr.pipeline.engine.concurrency import Stop, first_cause
from streamocr.pipeline.service.access import is_loopback
from streamocr.pipeline.service.app import Starting, make_app
from streamocr.pipeline.service.connections import Connections
from streamocr.pipeline.service.limits import Capacity
from streamocr.pipeline.service.logs import event
from streamocr.pipeline.service.memory import keep_trimmed, share_arenas
from streamocr.pipeline.service.service import Service, configured_inputs
from streamocr.pipeline.store import DATABASE
from streamocr.pipeline.store.store import Store, open_store

REQUEST_GRACE = 4  # seconds for requests in progress
LAST_GRACE = 8.0  # after it the process just ends, as a stuck device cannot be waited for


class Server:
    """`stop` may be called at any time, also from a signal handler."""

    def __init__(self, ocr: Pipeline) -> None:
        self._ocr = ocr
        self._settings = ocr.settings.service
        self._token = _checked_token(self._settings)
        self._loop = asyncio.get_running_loop()
        self._inputs = configured_inputs(ocr.settings)
        self._capacity = Capacity.at_hand(ocr.settings)
        self._stop = Stop()
        self._deadline = threading.Timer(LAST_GRACE, os._exit, [0])
        self._deadline.daemon = True

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stop.request)

    async def run(self) -> None:
        """Raises what ended the service, such as `DeviceLostError`, unless `stop` did."""
        share_arenas()
        data = self._settings.data
        try:
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            cause = "it is a file" if data.is_file() else error.strerror
            raise SetupError(f"{data} cannot be the service's data folder: {cause}") from error
        async with open_store(data / DATABASE, waits_for_space=True) as store:
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._limit_the_stop)
                    tasks.start_soon(keep_trimmed, store.threads)
                    with _listening(self._settings, self._token) as listener:
                        await self._serve(store, listener)
                    tasks.cancel_scope.cancel()
            except ExceptionGroup as group:
                raise first_cause(group) from None
        event("stopped")

    async def _limit_the_stop(self) -> None:
        await self._stop.wait()
        event("stopping")
        self._deadline.start()

    async def _serve(self, store: Store, listener: socket.socket) -> None:
        starting = Starting()
        connections = Connections(starting, self._capacity.connections)
        http = _Http(
            uvicorn.Config(
                connections,
                http=connections.protocol,  # type: ignore[arg-type]
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=REQUEST_GRACE,
            )
        )
        # The pipeline closes last, as requests in progress still use it.
        async with AsyncExitStack() as pipeline, anyio.create_task_group() as tasks:
            tasks.start_soon(http.serve, [listener])
            await pipeline.enter_async_context(self._ocr)
            service = Service(self._ocr, store, self._stop, self._capacity)
            await tasks.start(service.run, self._inputs)
            starting.end(make_app(service, self._token))
            event("listening", url=_url(listener), data=str(self._settings.data))
            await self._stop.wait()
            http.should_exit = True
        if service.failure:
            self._deadline.args = [2]
            raise service.failure


class _Http(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the command listens, and calls `Server.stop`


def _checked_token(settings: ServiceSettings) -> str | None:
    token = settings.token.get_secret_value().strip() if settings.token else ""
    if not re.fullmatch("[ -~]*", token):
        raise ConfigError("service.token: use ASCII letters, digits and punctuation")
    return token or None


def _listening(settings: ServiceSettings, token: str | None) -> socket.socket:
    """Bound before the models load, so that a wrong address is refused at once."""
    host, port = settings.host, settings.port
    try:
        found = socket.getaddrinfo(host or None, port, 0, socket.SOCK_STREAM, 0, socket.AI_PASSIVE)
        family, *_, address = min(found)  # IPv4, where a name has both
        if not token and not is_loopback(str(address[0])):
            raise ConfigError(
                f"{host} is open to other machines and needs a token: set STREAMOCR_SERVICE__TOKEN"
            )
        return socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise SetupError(f"cannot listen on {host}, port {port}: {error}") from error


def _url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
