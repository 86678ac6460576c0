"""Keeping TAM connected in the background, so that no turn waits long for it or fails with it."""

import logging
import math
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import trio

from ...platforms.kit.mcp.wire import Rejected
from ...platforms.port import NeedsOperator, Outage, Unavailable
from . import settings as tam_json
from .server import Server, connect
from .settings import Settings
from .wire import Hit

log = logging.getLogger(__name__)
MAX_RETRY_SECONDS = 60


@contextmanager
def passing_over_refusal() -> Iterator[None]:
    """What TAM refuses for the moment stays queued for the next round, and holds up nothing behind it."""
    try:
        yield
    except Rejected as refusal:
        log.warning("TAM: %s; it will be tried again", refusal)


class Keeper:
    """`tam.json` is read again for each attempt, so that mending it needs no restart."""

    def __init__(
        self, home: Path, env: Mapping[str, str], on_change: Callable[[], object] = lambda: None
    ) -> None:
        self.settings = Settings()
        # Why TAM cannot be used just now.
        self.problem: str | None = None
        self._home = home
        self._env = env
        self._on_change = on_change
        self._server: Server | None = None
        self._tried = trio.Event()
        try:
            self.settings, warnings = tam_json.interpret(tam_json.read(home))
        except NeedsOperator as problem:
            self.problem, warnings = str(problem), []
        for warning in warnings:
            log.warning("%s", warning)

    async def run(self, work: Callable[[Server], Awaitable[None]]) -> None:
        """Do `work` on one connection after another. It never returns, and raises `Outage` for a new one."""
        wait = 0.5
        while True:
            up_since = math.inf
            try:
                self.settings, _ = tam_json.interpret(tam_json.read(self._home))
                async with connect(self.settings, self._env, self._home) as server:
                    up_since = trio.current_time()
                    self._become(server, None)
                    await work(server)
            except (Outage, NeedsOperator) as problem:
                self._become(None, str(problem))
            finally:
                self._server = None
            lasted = trio.current_time() - up_since > MAX_RETRY_SECONDS
            wait = 1 if lasted else min(2 * wait, MAX_RETRY_SECONDS)
            await trio.sleep(wait)

    async def recall(self, query: str, project: str | None, limit: int, deadline: float) -> list[Hit]:
        """Raises `Unavailable`: at once while TAM is known to be down, else within the deadline."""
        with trio.move_on_after(deadline):
            await self._tried.wait()
            try:
                if not self._server:
                    raise Outage(self.problem or "it is restarting")
                return await self._server.recall(query, project, limit)
            except (Outage, NeedsOperator) as problem:
                raise Unavailable(f"TAM is not available: {problem}") from None
        raise Unavailable(f"TAM did not answer within {deadline:g} s")

    def require_up(self) -> None:
        if self.problem:
            raise Unavailable(f"TAM is not available: {self.problem}")

    def _become(self, server: Server | None, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning("TAM is not available: %s", problem)
        self._server, self.problem = server, problem
        self._tried.set()
        self._on_change()
