"""Prometheus's view of a profile. No label holds a chat, a person or text."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

import trio

from ....actors.store import inbox, outbox, turns, usage
from ....actors.store.transaction import Tx
from ....platforms.port import Outage
from .site import Site, inquiry

if TYPE_CHECKING:
    from prometheus_client import Metric

PORT_VARIABLE = "TROUPE_METRICS_PORT"
_COUNTERS = {
    "turns": ("Turns that have ended", "outcome", ("done", "failed")),
    "tokens": ("Tokens that the model was billed for", "kind", ("input", "output")),
}
_HISTOGRAMS = {
    "wait_seconds": "From a question to the start of its turn",
    "answer_seconds": "From a question to its answer being ready",
}
_QUEUES = {
    "inbox": ("waiting", "quarantined"),
    "turns": ("queued", "started"),
    "outbox": ("pending", "held", "refused"),
}


@dataclass(frozen=True)
class _Collector:
    collect: Callable[[], Iterable["Metric"]]


@inquiry
async def text(site: Site) -> str:
    from prometheus_client import CollectorRegistry, generate_latest

    families, registry = await _families(site), CollectorRegistry()
    registry.register(_Collector(lambda: families))
    return generate_latest(registry).decode()


async def serve(site: Site) -> None:
    from prometheus_client import CollectorRegistry, start_http_server

    token, registry = trio.lowlevel.current_trio_token(), CollectorRegistry()
    registry.register(_Collector(lambda: trio.from_thread.run(_families, site, trio_token=token)))
    port = site.config.env[PORT_VARIABLE].strip()
    try:
        if not (port.isdecimal() and 0 < int(port) < 2**16):
            raise ValueError("write a number from 1 to 65535")
        server, _ = start_http_server(int(port), "127.0.0.1", registry)
    except (OSError, ValueError) as error:
        raise Outage(f"{PORT_VARIABLE} is {port}: {error}") from None
    try:
        await trio.sleep_forever()
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(server.shutdown)
        server.server_close()


async def _families(site: Site) -> list["Metric"]:
    return [
        *_of_gateway(site),
        *await site.store.read(lambda tx: list(_of_store(tx, list(site.config.platforms)))),
    ]


def _of_gateway(site: Site) -> Iterator["Metric"]:
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    yield GaugeMetricFamily("troupe_gateway_up", "1 while the gateway runs", bool(site.tree))
    yield GaugeMetricFamily("troupe_store_up", "0 while nothing can be stored", not site.store.trouble)
    up = GaugeMetricFamily("troupe_connection_up", "1 while connected", labels=["platform"])
    restarts = CounterMetricFamily("troupe_connection_restarts", "Connections lost", labels=["platform"])
    heard = CounterMetricFamily("troupe_messages", "Messages received", labels=["platform"])
    for name in site.config.platforms:
        branch = site.tree.branches.get(name) if site.tree else None
        up.add_metric([name], bool(branch and branch.health.state == "up"))
        restarts.add_metric([name], branch.health.restarts if branch else 0)
        heard.add_metric([name], branch.link.intake.messages_heard if branch and branch.link else 0)
    yield from (up, restarts, heard)


def _of_store(tx: Tx, platforms: list[str]) -> Iterator["Metric"]:
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

    totals: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for platform, name, label, amount in usage.totals(tx):
        totals[platform, name][label] = amount
    for name, (about, key, always) in _COUNTERS.items():
        counter = CounterMetricFamily(f"troupe_{name}", about, labels=["platform", key])
        for platform in platforms:
            # A series that began at its first count would hide that count from `increase`.
            for label, amount in (dict.fromkeys(always, 0.0) | totals[platform, name]).items():
                counter.add_metric([platform, label], amount)
        yield counter
    bounds = [*map(str, usage.BUCKET_SECONDS), "+Inf"]
    for name, about in _HISTOGRAMS.items():
        histogram = HistogramMetricFamily(f"troupe_{name}", about, labels=["platform"])
        for platform in platforms:
            counts = totals[platform, name]
            buckets = zip(bounds, accumulate(counts.get(bound, 0) for bound in bounds), strict=True)
            histogram.add_metric([platform], list(buckets), counts.get("sum", 0))
        yield histogram
    queue = GaugeMetricFamily("troupe_queue", "Items that wait", labels=["platform", "queue", "state"])
    items = {"inbox": inbox.open_items(tx), "turns": turns.under_way(tx), "outbox": outbox.undelivered(tx)}
    for name, states in _QUEUES.items():
        found = Counter(
            (item["platform"], item["state"] if item["state"] in states else states[0])
            for item in items[name]
        )
        for platform in platforms:
            for state in states:
                queue.add_metric([platform, name, state], found[platform, state])
    yield queue
