"""Who may use OPC UA. Only one user may write, and only over an encrypted channel.

asyncua tells no hook which channel a request came by, so this builds on its inside.
"""

import asyncio
import hmac
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from asyncua import ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.address_space import AttributeService
from asyncua.server.internal_server import InternalServer
from asyncua.server.internal_session import InternalSession
from asyncua.server.server import Server
from asyncua.server.user_managers import UserManager
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.status_codes import StatusCodes
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from inspectline_models.errors import UsageError
from inspectline_service.adapters.fieldbus.peers import Peers
from inspectline_service.settings import Settings

Setter = Callable[[str, ua.Variant], Awaitable[int]]  # from who writes what, to a status code
_POLICIES = ua.SecurityPolicyType
_ENCRYPTED = [
    _POLICIES.Basic256Sha256_SignAndEncrypt,
    _POLICIES.Aes128Sha256RsaOaep_SignAndEncrypt,
    _POLICIES.Aes256Sha256RsaPss_SignAndEncrypt,
]


class _Sessions(InternalServer):
    def create_session(self, *arguments: Any, **named: Any) -> InternalSession:
        """A session's token is enough to take it over, and asyncua counts them up from 1000."""
        session = super().create_session(*arguments, **named)
        if session.external:
            self.unregister_external_session(session)
            session.auth_token = ua.NodeId(ua.ByteString(secrets.token_bytes(32)))
            self.register_external_session(session)
        return session


class Gate(UserManager, AttributeService):
    """asyncua's own user manager makes anyone who calls themselves admin one."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._peers = settings, Peers(settings)
        self.setters: dict[ua.NodeId, Setter] = {}
        sessions = _Sessions(user_manager=self)
        AttributeService.__init__(self, sessions.aspace)
        sessions.attribute_service = self
        self.server = Server(sessions)

    async def secure(self) -> None:
        """Reading needs no user, and works with or without encryption."""
        server, cert, key = self.server, self._settings.opcua_cert, self._settings.opcua_key
        server.set_security_policy([_POLICIES.NoSecurity, *(_ENCRYPTED if cert else [])])
        tokens: list[Any] = [ua.AnonymousIdentityToken]
        server.set_identity_tokens(tokens + ([ua.UserNameIdentityToken] if cert else []))
        if not (cert and key):
            return
        try:
            await server.load_certificate(cert)
            await server.load_private_key(key)
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(f"cannot use the OPC UA certificate and key: {error}") from error
        private, certificate = server.iserver.private_key, server.iserver.certificate
        if (
            not isinstance(private, RSAPrivateKey)
            or private.public_key() != certificate.public_key()
        ):
            raise UsageError("--opcua-key must be the RSA key of --opcua-cert")

    def _peer(self, encrypted: bool = False) -> str | None:
        """Who sent the request in hand, if its channel is good enough. Each has its own task."""
        for client in self.server.bserver.clients if self.server.bserver else ():
            if client._task is asyncio.current_task() and client.processor:
                mode = client.processor._connection.security_policy.Mode
                enough = not encrypted or mode == ua.MessageSecurityMode.SignAndEncrypt
                return client.peer_name[0] if enough else None
        return None

    def get_user(
        self,
        iserver: object,
        username: str | None = None,
        password: str | None = None,
        certificate: object = None,
    ) -> User | None:
        if username is None:
            peer = self._peer()
            return User(role=UserRole.User) if peer and self._peers.may_read(peer) else None
        name, secret = self._settings.opcua_user, self._settings.opcua_password
        known = secret and hmac.compare_digest((password or "").encode(), secret.encode())
        if known and username == name and self._peer(encrypted=True):
            return User(role=UserRole.User, name=name)
        return None

    async def write(self, params: ua.WriteParameters, user: Any = None) -> list[ua.StatusCode]:
        """In the order given. After a refused command, the others in the request are too."""
        statuses, failed = [], False
        for each in params.NodesToWrite:
            if user.role is UserRole.Admin or each.NodeId not in self.setters:
                statuses += await super().write(ua.WriteParameters([each]), user)
                continue
            code = StatusCodes.BadOperationAbandoned if failed else await self._set(each, user)
            failed = code != StatusCodes.Good
            statuses.append(ua.StatusCode(ua.UInt32(code)))
        return statuses

    async def _set(self, written: ua.WriteValue, user: User) -> int:
        peer = self._peer(encrypted=True)
        if not (user.name and peer) or written.AttributeId != AttributeIds.Value:
            return StatusCodes.BadUserAccessDenied
        if written.IndexRange or written.Value.Value is None:
            return StatusCodes.BadWriteNotSupported
        actor = f"{user.name} at {peer} over OPC UA"
        return await self.setters[written.NodeId](actor, written.Value.Value)
