"""HTTP for connectors: one pool each, the operator's proxy, and failures that say what may have arrived."""

import ipaddress
import ssl
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from functools import cache
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx
import trio

from ..port import NETWORK_DEADLINE, NeedsOperator, NotSent, Outage, Unavailable, Unknown

CONNECT_DEADLINE = 10.0
TRANSFER_DEADLINE = 600.0
CHUNK_BYTES = 64 * 1024

_BEFORE_SENDING = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


@cache
def tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Proxies:
    """HTTPS_PROXY, HTTP_PROXY and NO_PROXY, in either case. Loopback is never proxied."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._secure = self._read(env, "HTTPS_PROXY")
        self._plain = self._read(env, "HTTP_PROXY")
        self._exempt = {"no": env.get("no_proxy") or env.get("NO_PROXY", "")}

    def route(self, url: httpx.URL) -> httpx.URL | None:
        if is_loopback(url.host) or proxy_bypass_environment(url.netloc.decode(), self._exempt):
            return None
        return self._secure if url.scheme in ("https", "wss") else self._plain

    @staticmethod
    def _read(env: Mapping[str, str], name: str) -> httpx.URL | None:
        if not (value := (env.get(name.lower()) or env.get(name, "")).strip()):
            return None
        malformed = NeedsOperator(f"{name} must be an http:// or https:// address; SOCKS is not supported")
        try:
            url = httpx.URL(value if "://" in value else f"http://{value}")
        except httpx.InvalidURL:
            raise malformed from None
        if url.scheme not in ("http", "https") or not url.host:
            raise malformed
        return url


class _Pools(httpx.AsyncBaseTransport):
    def __init__(self, proxies: Proxies) -> None:
        self._proxies = proxies
        self._pools: dict[httpx.URL | None, httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        proxy = self._proxies.route(request.url)
        if proxy not in self._pools:
            self._pools[proxy] = httpx.AsyncHTTPTransport(verify=tls_context(), proxy=proxy)
        try:
            return await self._pools[proxy].handle_async_request(request)
        except ssl.SSLError as error:  # httpcore lets these through on Trio.
            raise httpx.ReadError("TLS failed") from error

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


def open_client(env: Mapping[str, str], base_url: str = "") -> httpx.AsyncClient:
    """Does no I/O. Raises `NeedsOperator` for a malformed proxy or base URL."""
    if base_url and not is_address(base_url):
        raise NeedsOperator("base_url must be an address that starts with https:// or http://")
    timeout = httpx.Timeout(NETWORK_DEADLINE, connect=CONNECT_DEADLINE, pool=CONNECT_DEADLINE)
    return httpx.AsyncClient(transport=_Pools(Proxies(env)), base_url=base_url, timeout=timeout)


def is_address(written: str) -> bool:
    try:
        url = httpx.URL(written)
    except httpx.InvalidURL:
        return False
    return url.scheme in ("http", "https") and bool(url.host)


async def attempt(
    client: httpx.AsyncClient,
    request: httpx.Request,
    deadline: float = NETWORK_DEADLINE,
    wait: Callable[[httpx.Response], float | None] | None = None,
) -> httpx.Response | NotSent | Unknown:
    """Send once. HTTP 429 is `NotSent` and 5xx is `Unknown`; any other answer is the caller's to read.

    `wait` reads from a 429 how long to wait, for a service that does not say it in Retry-After.
    """
    try:
        with trio.fail_after(deadline):
            response = await client.send(request)
    except _BEFORE_SENDING as error:
        return NotSent(f"cannot connect ({type(error).__name__})")
    except (httpx.RequestError, trio.TooSlowError) as error:
        return Unknown(f"no answer ({type(error).__name__})")
    if response.status_code == 429:
        return NotSent("rate limited", (wait or retry_after)(response))
    if response.is_server_error:
        return Unknown(f"HTTP {response.status_code}")
    return response


async def read(
    client: httpx.AsyncClient, request: httpx.Request, deadline: float = NETWORK_DEADLINE
) -> httpx.Response:
    """`attempt`, for a request that is safe to repeat: all trouble is an `Outage`."""
    match await attempt(client, request, deadline):
        case NotSent(reason, wait):
            raise Outage(reason, wait)
        case Unknown(reason):
            raise Outage(reason)
        case response:
            return response


def retry_after(response: httpx.Response, header: str = "retry-after") -> float | None:
    try:
        seconds = float(response.headers.get(header, ""))
    except ValueError:
        return None
    return seconds if 0 <= seconds < 86400 else None


async def download(
    client: httpx.AsyncClient,
    url: str,
    write: Callable[[bytes], Awaitable[None]],
    *,
    headers: Mapping[str, str] | None = None,
    check: Callable[[httpx.Response], None] = lambda response: None,
    trusts: Callable[[httpx.URL], bool] = lambda url: False,
) -> None:
    """Stream a GET to `write`, or raise `Unavailable`. `check` sees the headers first, and may raise.

    A redirect to another host is followed without the Authorization header, unless it `trusts` that host.
    """
    # A compressed answer could swell far beyond one chunk before the size limit sees it.
    headers = {"accept-encoding": "identity", **(headers or {})}
    try:
        with trio.fail_after(TRANSFER_DEADLINE):
            async with aclosing(
                await _follow(client, client.build_request("GET", url, headers=headers), trusts)
            ) as response:
                check(response)
                if response.status_code != 200:
                    raise Unavailable(f"HTTP {response.status_code}")
                async for chunk in response.aiter_bytes(CHUNK_BYTES):
                    await write(chunk)
    except (httpx.RequestError, httpx.InvalidURL, ssl.SSLError, trio.TooSlowError) as error:
        raise Unavailable(f"the download failed ({type(error).__name__})") from None


async def _follow(
    client: httpx.AsyncClient, request: httpx.Request, trusts: Callable[[httpx.URL], bool]
) -> httpx.Response:
    authorization = request.headers.get("authorization")
    for _ in range(client.max_redirects):
        response = await client.send(request, stream=True, follow_redirects=False)
        if response.next_request is None:
            return response
        await response.aclose()
        request = response.next_request
        if authorization and trusts(request.url):
            request.headers["authorization"] = authorization
    raise Unavailable("the download was redirected too often")
