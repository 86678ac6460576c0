"""The times when no socket was open. DingTalk keeps no history, so what was sent then is lost."""

from datetime import UTC, datetime

import trio

from ..port import Link

HEARTBEAT_SECONDS = 30.0
# A socket that died silently passes for open until two pings later.
_UNNOTICED_SECONDS = 30.0
_KEEP_SECONDS = 7 * 86400
_KEPT, _SHOWN = 100, 3
_HEARD, _GAPS = "stream:heard", "stream:gaps"


async def record(link: Link) -> None:
    """Call it when a socket opens and no other was open."""
    state, now = await link.load("stream:"), link.now()
    gaps = [gap for gap in state.get(_GAPS, ()) if gap[1] > now - _KEEP_SECONDS]
    if _HEARD in state:
        gaps = [*gaps, [state[_HEARD] - _UNNOTICED_SECONDS, now]][-_KEPT:]
    link.submit([], {_HEARD: now, _GAPS: gaps})
    _show(link, gaps)


async def keep_time(link: Link) -> None:
    """Runs while connected, so that even after a crash the start of the gap is known."""
    while True:
        await trio.sleep(HEARTBEAT_SECONDS)
        link.submit([], {_HEARD: link.now()})


def _show(link: Link, gaps: list[list[float]]) -> None:
    latest = "; ".join(f"{_moment(start)} to {_moment(end)}" for start, end in gaps[: -_SHOWN - 1 : -1])
    text = f"Gaps in the connection in the last 7 days: {len(gaps)}. Messages may be lost from {latest} UTC."
    link.warn("dingtalk_gaps", text if gaps else None)


def _moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}"
