"""Who may do what: tokens with roles, and the fence against foreign web pages."""

import base64
import hmac
import ipaddress
import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from inspectline_models.errors import ForbiddenError, UnauthorisedError, UsageError
from inspectline_service.settings import Role, Settings

_SHORTEST_TOKEN = 16
_OPEN_PATHS = ("/healthz", "/readyz")
# The line refreshes references too: a camera PC takes a dark frame every few minutes.
_LINE_WRITES = re.compile(r"/v1/recipes/[^/]+/(inspect|references(/\w+)?|parts/.*/channels/[^/]+)")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Access:
    def __init__(self, settings: Settings) -> None:
        self._tokens = {role: token.encode() for role, token in settings.tokens.items()}
        if not is_loopback(settings.host) and not self._tokens.keys() & {"line", "engineer"}:
            raise UsageError(
                f"listening on {settings.host or 'every address'} needs tokens: set "
                "INSPECTLINE_LINE_TOKEN, and INSPECTLINE_VIEWER_TOKEN and "
                "INSPECTLINE_ENGINEER_TOKEN for those roles"
            )
        for role, token in self._tokens.items():
            if len(token) < _SHORTEST_TOKEN:
                raise UsageError(f"the {role} token needs at least {_SHORTEST_TOKEN} characters")
        if len(set(self._tokens.values())) < len(self._tokens):
            raise UsageError("each role needs a token of its own")

    def check(self, method: str, path: str, headers: Headers) -> None:
        reading = method in ("GET", "HEAD")
        self._check_origin(reading, headers)
        if not self._tokens or path in _OPEN_PATHS:
            return
        role = self._role(headers.get("authorization", ""))
        if role is None:
            raise UnauthorisedError("expected a token, as Bearer or as the Basic password")
        if not (reading or role == "engineer" or (role == "line" and _LINE_WRITES.fullmatch(path))):
            raise ForbiddenError(f"the {role} role may not do this")

    def _check_origin(self, reading: bool, headers: Headers) -> None:
        """Browsers send these headers whatever a page says; PLCs send at most Host."""
        host, origin = headers.get("host"), headers.get("origin")
        if origin is not None and origin.partition("://")[2] != host:
            raise ForbiddenError("pages of another origin may not call this server")
        followed_link = reading and headers.get("sec-fetch-dest") == "document"
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not followed_link:
            raise ForbiddenError("pages of another site may not call this server")
        if host and not self._tokens:  # a page can point its own name at 127.0.0.1
            try:
                name = urlsplit(f"//{host}").hostname or ""
            except ValueError:
                name = ""
            if not is_loopback(name):
                raise ForbiddenError("without tokens, the server answers only to loopback names")

    def _role(self, authorization: str) -> Role | None:
        scheme, _, credentials = authorization.partition(" ")
        given = credentials.strip().encode("latin-1")
        if scheme.lower() == "basic":
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except ValueError:
                return None
        elif scheme.lower() != "bearer":
            return None
        matches = (
            role for role, token in self._tokens.items() if hmac.compare_digest(given, token)
        )
        return next(matches, None)
