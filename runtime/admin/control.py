"""The control socket: one JSON request and answer per connection, for the data folder's owner only."""

import json
import shutil
import socket
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import trio

from ...actors.model.faults import report
from ...actors.store import keys
from ...actors.store.database import Store, StoreInUse, StoreRefused
from ...actors.store.folders import Folders
from ...platforms.port import NotStored
from ..core.config import BadConfig, read
from ..core.root import open_store
from .hermes_access import HermesAccess
from .operations.site import INQUIRIES, Refusal, Site, name_of, named

P = ParamSpec("P")
T = TypeVar("T")
DEADLINE = 600
MAX_REQUEST_BYTES = 4 * 2**20
# Beyond this many bytes a path cannot name a Unix socket.
_MAX_SOCKET_PATH = 100
_LOCK_WAIT_SECONDS = 10


class NotRunning(Exception):
    pass


async def serve(site: Site) -> None:
    public = site.store.folders.control_socket
    with ExitStack() as cleanup, socket.socket(socket.AF_UNIX) as listener:
        public.unlink(missing_ok=True)
        cleanup.callback(public.unlink, missing_ok=True)
        path = public
        if len(bytes(public)) > _MAX_SOCKET_PATH:
            path = Path(tempfile.mkdtemp(prefix="troupe-", dir="/tmp")) / public.name
            cleanup.callback(shutil.rmtree, path.parent, ignore_errors=True)
            public.symlink_to(path)
        listener.bind(str(path))
        path.chmod(0o600)
        listener.listen()
        accepting = trio.SocketListener(trio.socket.from_stdlib_socket(listener))
        await trio.serve_listeners(partial(_answer, site), [accepting])


async def _answer(site: Site, stream: trio.SocketStream) -> None:
    with trio.move_on_after(DEADLINE):
        try:
            request = json.loads(await _read_all(stream, MAX_REQUEST_BYTES))
            result = await named(request["operation"])(site, *request["args"], **request["kwargs"])
            answer = json.dumps({"result": result})
        except (Refusal, NotStored) as refusal:
            answer = json.dumps({"error": str(refusal)})
        except Exception as error:  # noqa: BLE001
            report("a control request failed", error)
            answer = json.dumps(
                {"error": f"the gateway could not do that ({type(error).__name__}); see its log"}
            )
        try:
            await stream.send_all(answer.encode())
        except trio.BrokenResourceError:
            return


async def _read_all(stream: trio.SocketStream, most: float = float("inf")) -> bytes:
    data = bytearray()
    async for chunk in stream:
        data += chunk
        if len(data) > most:
            raise Refusal(f"a request may hold {most:,} bytes at most")
    return bytes(data)


async def ask_gateway(
    home: Path, function: Callable[Concatenate[Site, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Raises `NotRunning` or `Refusal`."""
    try:
        stream = await trio.open_unix_socket(Folders(home).control_socket.resolve())
    except OSError:
        raise NotRunning from None
    try:
        with trio.fail_after(DEADLINE):
            async with stream:
                await stream.send_all(
                    json.dumps({"operation": name_of(function), "args": args, "kwargs": kwargs}).encode()
                )
                await stream.send_eof()
                answer = json.loads(await _read_all(stream))
    except (trio.TooSlowError, trio.BrokenResourceError, json.JSONDecodeError):
        raise Refusal("the gateway stopped answering") from None
    if "error" in answer:
        raise Refusal(answer["error"])
    result: T = answer["result"]
    return result


async def call(
    home: Path,
    hermes: HermesAccess,
    function: Callable[Concatenate[Site, P], Awaitable[T]],
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Run an operation in the gateway or, where none runs, here under the store's lock. Raises `Refusal`."""
    deadline = trio.current_time() + _LOCK_WAIT_SECONDS
    while True:
        try:
            return await ask_gateway(home, function, *args, **kwargs)
        except NotRunning:
            pass
        try:
            config = read(home)
            is_new = function in INQUIRIES and not keys.has_data(Folders(home))
            with _empty_store() if is_new else open_store(config) as store:
                return await function(Site(store, config, hermes=hermes), *args, **kwargs)
        except (BadConfig, StoreRefused, NotStored) as problem:
            # A gateway that is starting holds the lock a moment before it listens.
            if not isinstance(problem, StoreInUse) or trio.current_time() > deadline:
                raise Refusal(str(problem)) from None
        await trio.sleep(0.1)


@contextmanager
def _empty_store() -> Iterator[Store]:
    with tempfile.TemporaryDirectory(prefix="troupe-") as home, Store(Folders(Path(home))) as store:
        yield store
