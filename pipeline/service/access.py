"""Who may call: no page of another origin, and from other machines only holders of the token."""

import re
import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PROBES = ("/healthz", "/readyz")
PAGE = re.compile(r"/|/page/[\w.]+")  # the same for everyone; its calls need the token
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; media-src blob:;"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AccessControl:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._app
        try:
            self._check(Request(scope))
        except HTTPException as refusal:
            app = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        await app(scope, receive, send_marked)

    def _check(self, request: Request) -> None:
        path, headers = request.scope["path"], request.headers
        if path in PROBES:
            return
        # Another site can point its own name at 127.0.0.1, and so become "the same origin".
        if not self._token and not is_loopback(_hostname(headers.get("host", ""))):
            raise HTTPException(403, "without a token, use the name localhost or 127.0.0.1")
        if request.method in ("GET", "HEAD") and PAGE.fullmatch(path):
            return
        if _is_from_another_origin(request):
            raise HTTPException(403, "pages from other origins may not call this service")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer"
            and secrets.compare_digest(given.strip().encode("latin-1"), self._token.encode())
        ):
            message = "send the token as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _hostname(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _is_from_another_origin(request: Request) -> bool:
    """Browsers say so themselves, where they can. Other clients send neither header."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin, host = request.headers.get("origin"), request.headers.get("host")
    return origin not in (None, f"http://{host}", f"https://{host}")
