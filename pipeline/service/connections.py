"""HTTP connections: so many at most, and none kept for long without a request."""

import asyncio
import json
from collections import Counter
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.auto import AutoHTTPProtocol

LONGEST_IDLE = 15.0  # seconds in which a request's headers must have come
_BODY = json.dumps({"detail": "there are too many connections; try again shortly"})
REFUSAL = (
    "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 5\r\nConnection: close\r\n"
    f"Content-Type: application/json\r\nContent-Length: {len(_BODY)}\r\n\r\n{_BODY}"
).encode()

KEY = "streamocr.connection"


class Connections:
    """It is uvicorn's application, and `protocol` its `http`. Uvicorn has neither limit."""

    def __init__(self, app: ASGIApp, most: int) -> None:
        self._app, self._most = app, most
        self._open: set[_Connection] = set()
        self._idle: dict[_Connection, asyncio.TimerHandle] = {}
        """The longest idle first."""
        self._requests = Counter[_Connection]()

    def protocol(self, **options: Any) -> asyncio.Protocol:
        return _Connection(self, options)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = scope["state"][KEY]
        self._end_idling(connection)
        self._requests[connection] += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._requests[connection] -= 1
            if not self._requests[connection]:
                del self._requests[connection]
                self._begin_idling(connection)

    def opened(self, connection: "_Connection") -> None:
        """When full, the longest idle one makes way, so that probes still get through."""
        self._open.add(connection)
        self._begin_idling(connection)
        if len(self._open) > self._most:
            oldest = next(iter(self._idle))
            self.closed(oldest)
            oldest.refuse()

    def closed(self, connection: "_Connection") -> None:
        self._open.discard(connection)
        self._end_idling(connection)

    def _begin_idling(self, connection: "_Connection") -> None:
        if connection in self._open:
            unsent, loop = connection.transport.get_write_buffer_size(), asyncio.get_running_loop()
            self._idle[connection] = loop.call_later(LONGEST_IDLE, self._expire, connection, unsent)

    def _expire(self, connection: "_Connection", unsent: int) -> None:
        if connection.transport.get_write_buffer_size() < unsent:  # it is still taking its answer
            self._begin_idling(connection)
        else:
            connection.transport.abort()

    def _end_idling(self, connection: "_Connection") -> None:
        if timer := self._idle.pop(connection, None):
            timer.cancel()


class _Connection(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    def __init__(self, owner: Connections, options: dict[str, Any]) -> None:
        super().__init__(**options | {"app_state": {KEY: self}})
        self._owner = owner

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._owner.opened(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._owner.closed(self)
        super().connection_lost(error)

    def refuse(self) -> None:
        if not (self.transport.is_closing() or self.transport.get_write_buffer_size()):
            self.transport.write(REFUSAL)
        self.transport.abort()
