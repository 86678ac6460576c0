"""Getting and keeping an access token. Every step can be repeated after a crash or a lost answer."""

from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

import httpx
import trio

from ..kit import http
from ..port import NeedsOperator, Outage
from .answers import Refusal, body_of, pair_again
from .credentials import CredentialFile, Credentials, Pairing
from .wire import Identity, Instant, Json, Rejected, Wire, seconds, stable_id

ROTATE_AHEAD = 300.0
# Keeps a token that lives less than ROTATE_AHEAD from being rotated for every request.
ROTATION_PAUSE = 30.0


class _Grant(Wire):
    token: str | None = None
    access_token: str | None = None
    refresh_token: str | None = None
    access_token_expires_at: Instant | None = None
    expires_at: Instant | None = None
    peer: Json | None = None


class Session:
    """`me` is known once `token` has been awaited."""

    me: Identity

    def __init__(
        self, client: httpx.AsyncClient, file: CredentialFile, activation_token: str, now: Callable[[], float]
    ) -> None:
        self._client = client
        self._file = file
        self._activation_token = activation_token
        self._now = now
        self._credentials: Credentials | None = None
        self._changing = trio.Lock()
        self._rotated_at = 0.0

    async def token(self) -> str:
        async with self._changing:
            credentials = await self._current()
            if self._is_due(credentials):
                self._rotated_at = self._now()
                # The old token may have minutes left. If it has not, `renew` is next.
                with suppress(Outage):
                    await self._renew(credentials)
            return (await self._current()).token

    async def renew(self, refused: str) -> None:
        """Replace a token that the relay refused, unless another task has done so."""
        async with self._changing:
            if (credentials := await self._current()).token == refused:
                await self._renew(credentials)

    async def _current(self) -> Credentials:
        if self._credentials is None:
            self._file.lock()
            credentials = self._file.load() or await self._activate(self._file.begin_pairing())
            self.me, self._credentials = credentials.identity, credentials
        return self._credentials

    def _is_due(self, credentials: Credentials) -> bool:
        now, expiry = self._now(), credentials.access_token_expires_at
        is_expiring = expiry is not None and seconds(expiry) - now < ROTATE_AHEAD
        is_wanted = bool(credentials.refresh_token) and (is_expiring or bool(credentials.refresh_request_id))
        return is_wanted and now - self._rotated_at >= ROTATION_PAUSE

    async def _renew(self, credentials: Credentials) -> None:
        try:
            await self._rotate(credentials)
        except Refusal as refusal:
            if not refusal.is_about_session:
                raise Outage(f"the session could not be renewed ({refusal})") from None
            if not self._activation_token:
                raise pair_again(refusal) from None
            # With new keys, the history of every Task would be unreadable.
            await self._activate(Pairing(keys=credentials.keys))

    async def _rotate(self, credentials: Credentials) -> None:
        if not credentials.refresh_token:
            raise Refusal("INVALID_SESSION", 401)
        if not credentials.refresh_request_id:
            credentials = await self._save(
                credentials.model_copy(update={"refresh_request_id": str(uuid4())})
            )
        request = {"refreshToken": credentials.refresh_token, "requestId": credentials.refresh_request_id}
        await self._exchange("/v1/agent-runtime/session/refresh", request, credentials.dump())

    async def _activate(self, pairing: Pairing) -> Credentials:
        token, keys = self._activation_token, pairing.keys
        request = {
            "activationToken": token,
            "activationRequestId": pairing.request_id or stable_id(f"{token}:{keys.signing_public_key}"),
            "signingPublicKey": keys.signing_public_key,
            "encryptionPublicKey": keys.encryption_public_key,
        }
        try:
            return await self._exchange("/v1/agents/activate", request, {"keys": keys})
        except Refusal as refusal:
            raise NeedsOperator(
                f"aTalk refused ATALK_AGENT_TOKEN ({refusal}). A token works once: issue a new one in the "
                f"aTalk app. If {self._file.path} exists, keep it: its keys open the agent's Tasks."
            ) from None

    async def _exchange(self, path: str, request: Json, before: Json) -> Credentials:
        body = body_of(await http.read(self._client, self._client.build_request("POST", path, json=request)))
        try:
            grant = _Grant.parse(body)
            credentials = Credentials.parse(
                {
                    "session_token": grant.access_token or grant.token,
                    "access_token": grant.access_token or grant.token,
                    "refresh_token": grant.refresh_token or before.get("refresh_token"),
                    "access_token_expires_at": grant.access_token_expires_at or grant.expires_at,
                    "peer": grant.peer or before.get("peer"),
                    "keys": before["keys"],
                }
            )
            self.me = credentials.identity
        except Rejected as error:
            raise Outage(f"aTalk's answer holds no usable session ({error})") from None
        return await self._save(credentials)

    async def _save(self, credentials: Credentials) -> Credentials:
        await trio.to_thread.run_sync(self._file.save, credentials)
        self._credentials = credentials
        return credentials
