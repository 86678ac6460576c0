"""Reading a service's clock from its API's answers, since it dates messages by that and not by ours."""

from email.utils import parsedate_to_datetime

import httpx
import trio

from ..port import Link

_SENT_AT = "troupe_sent_at"


def follow(client: httpx.AsyncClient, link: Link) -> None:
    """From the first answer on, `link.now()` is the service's time. Only for a service trusted with that."""

    async def note_sending(request: httpx.Request) -> None:
        request.extensions[_SENT_AT] = trio.current_time()

    async def read_date(response: httpx.Response) -> None:
        headers = response.headers
        # A file or a cached answer may bear the date of its first delivery.
        if "json" not in headers.get("content-type", "") or "age" in headers:
            return
        try:
            date = parsedate_to_datetime(headers.get("date", "")).timestamp()
        except (ValueError, OverflowError):
            return
        took = trio.current_time() - response.request.extensions[_SENT_AT]
        link.set_clock(date, date + 1 + took)  # The header has whole seconds.

    client.event_hooks["request"].append(note_sending)
    client.event_hooks["response"].append(read_date)
