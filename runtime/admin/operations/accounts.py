"""Turns, tokens and money, added up."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from ....actors.store import usage
from ....actors.store.ledger import DAY
from ....platforms.port import Person
from .site import Site, inquiry

_NAME_SECONDS = 3
_CHART_DAYS = 30


@inquiry
async def report(site: Site, by: str, since: float) -> list[dict[str, Any]]:
    """`usd` covers the tokens that have a price, and is None where none has."""
    sums: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in await site.store.read(usage.rows_since, since):
        for key in _keys(site, by, row):
            sums[key][row["metric"]] += row["amount"]
    names = await _names(site, by, list(sums))
    return [
        {
            "platform": platform,
            by: key,
            "name": names.get(f"{platform}/{key}", ""),
            **{metric: int(its[metric]) for metric in ("turns", "tool_calls", "tokens")},
            "usd": round(its["usd"], 6) if its["priced_tokens"] or not its["tokens"] else None,
            "unpriced_tokens": int(its["tokens"] - its["priced_tokens"]),
        }
        for (platform, key), its in sorted(
            sums.items(), key=lambda pair: (0 if by == "day" else -pair[1]["tokens"], pair[0][::-1])
        )
    ]


def _keys(site: Site, by: str, row: Mapping[str, Any]) -> list[tuple[str, str]]:
    platform = row["platform"]
    if by == "day":
        return [(platform, _date(row["day"]))]
    if by != "group":
        return [(platform, row[by])]
    policy = site.policy(platform)
    groups = policy.settings.groups if policy else {}
    return [(platform, name) for name in [name for name in groups if row["person"] in groups[name]] or [""]]


async def _names(site: Site, by: str, keys: list[tuple[str, str]]) -> dict[str, str]:
    if by != "person":
        return await site.chat_names() if by == "chat" else {}
    names: dict[str, str] = {}
    for platform, link in list(site.tree.links.items()) if site.tree else ():
        people = [Person(id_) for its, id_ in keys if its == platform]
        await link.directory.learn(people, _NAME_SECONDS)
        known = {person.id: link.directory.name_of(person) for person in people}
        names |= {f"{platform}/{id_}": name for id_, name in known.items() if name != id_}
    return names


@inquiry
async def by_day(site: Site) -> dict[str, Any]:
    """For the console's chart: a row for each day, chat and person."""
    today = int(site.store.now() // DAY)
    sums: defaultdict[tuple[int, str, str, str], dict[str, float]] = defaultdict(dict)
    for row in await site.store.read(usage.rows_since, (today - _CHART_DAYS + 1) * DAY):
        sums[row["day"], row["platform"], row["chat"], row["person"]][row["metric"]] = row["amount"]
    chats, people = (
        await site.chat_names(),
        await _names(site, "person", list({(key[1], key[3]) for key in sums})),
    )
    rows = [
        {
            "day": _date(day),
            "chat": f"{platform}/{chat}",
            "chat_name": chats.get(f"{platform}/{chat}", chat),
            "person": f"{platform}/{person}",
            "person_name": people.get(f"{platform}/{person}", person),
            **{metric: its.get(metric, 0) for metric in ("turns", "tokens", "priced_tokens", "usd")},
        }
        for (day, platform, chat, person), its in sums.items()
    ]
    return {"days": [_date(today - back) for back in reversed(range(_CHART_DAYS))], "rows": rows}


def _date(day: int) -> str:
    return f"{datetime.fromtimestamp(day * DAY, UTC):%Y-%m-%d}"
