"""A Chips workspace with one harness: its rooms, agents and runs, and the log that they come from."""

import hashlib
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from . import chips_rules as rules
from .base import Posted, Upload
from .chips_rules import Refusal

Json = dict[str, Any]
CAPABILITIES = ("agents", "new_spaces", "new_agents", "forks", "context_files", "context_windows")
ASK_SECONDS = 60
_OUTCOMES = ("approval.executed", "approval.resolved")
_MENTION = re.compile(r"(?:^|(?<=[\s*(\"'_]))@([\w.-]*[a-z0-9-])", re.I | re.A)


def new_id(prefix: str) -> str:
    return f"{prefix}_0{''.join(secrets.choice('0123456789ABCDEFGHJKMNPQRSTVWXYZ') for _ in range(25))}"


@dataclass
class Run:
    id: str
    space: str
    agent: str
    state: str = "running"
    events: list[Json] = field(default_factory=list)

    def of(self, kind: str) -> list[Json]:
        return [event for event in self.events if event["type"] == kind]


class Workspace:
    """Ada owns the harness. Use it on the server's thread."""

    def __init__(self, posted: list[Posted], deliver: Callable[[Json], None]) -> None:
        self.id, self.harness = new_id("ws"), new_id("hrn")
        self.people = {name: new_id("usr") for name in ("Ada", "Ben", "Chen")}
        self.capabilities = list(CAPABILITIES)
        self.agents: dict[str, Json] = {}
        # Rooms that hold the harness itself, and of those, the ones that it was asked to claim.
        self.own_rooms: set[str] = set()
        self.asked_rooms: set[str] = set()
        # Each thread's room, and the keys of deleted agents.
        self.parents: dict[str, str] = {}
        self.deleted_keys: set[str] = set()
        # Rooms where a person has paused the talk among agents.
        self.holding: set[str] = set()
        self.runs: dict[str, Run] = {}
        # Approval and question cards by id, each with its `answer` once there is one.
        self.cards: dict[str, Json] = {}
        self.messages: dict[str, Json] = {}
        self.files: dict[str, Upload] = {}
        self.log: list[Json] = []
        self._posted = posted
        self._deliver = deliver
        self._keys: dict[str, int] = {}

    def append(self, type_: str, space: str, actor: str = "system", **fields: Any) -> Json:
        kind = {"usr": "person", "agt": "agent", "hrn": "harness"}.get(actor[:3], "system")
        event = {
            "v": 1,
            "id": new_id("evt"),
            "ts": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            **fields,
            "type": type_,
            "seq": len(self.log) + 1,
            "workspace_id": self.id,
            **({"space_id": space} if space else {}),
            "actor": {"kind": kind, "id": actor},
        }
        self.log.append(event)
        self._deliver(event)
        return event

    def add_agent(self, key: str, name: str, room: str | None, **fields: Any) -> Json:
        taken = {agent["name"] for agent in self.agents.values()}
        name = next(n for n in (name, *(f"{name} {i}" for i in range(2, len(taken) + 3))) if n not in taken)
        agent: Json = {
            "agent_id": new_id("agt"),
            "key": key,
            "name": name,
            "lead": not taken,
            "state": "active",
        }
        self.agents[agent["agent_id"]] = agent = agent | {"room": None, "spaces": [], **fields}
        if room:
            self.move(agent["agent_id"], room)
        return agent

    def move(self, agent_id: str, room: str | None) -> None:
        agent = self.agents[agent_id]
        for run in self.runs.values():
            if run.agent == agent_id and run.state == "running":
                self.cancel(run, "system")
        if agent["room"]:
            self.append("agent.released", agent["room"], agent_id=agent_id, reason="removed")
        agent["room"], agent["spaces"] = room, [room] if room else []
        if room:
            self.append("agent.attached", room, agent_id=agent_id, catch_up={"lines": self.lines(room)})

    def cancel(self, run: Run, by: str) -> None:
        run.state = "cancelled"
        self.append("run.cancel", run.space, by, run_id=run.id, by=by)

    def seated(self, space: str) -> list[str]:
        room = self.parents.get(space, space)
        found = [agent["agent_id"] for agent in self.agents.values() if agent["room"] == room]
        return found or [self.harness] * (space in self.own_rooms)

    def name_of(self, id_: str) -> str:
        people = {person: name for name, person in self.people.items()}
        return people.get(id_) or str(self.agents.get(id_, {}).get("name", "Hermes"))

    def sender(self, id_: str) -> Json:
        """Everyone owns the rooms, which says nothing of who owns the harness."""
        kind = "person" if id_.startswith("usr_") else "agent"
        return {"participant_id": id_, "kind": kind, "display_name": self.name_of(id_), "role": "owner"}

    def room_note(self, space: str, takers: Sequence[str]) -> Json:
        members = [
            {"participant_id": id_, "kind": self.sender(id_)["kind"], "name": self.name_of(id_)}
            for id_ in (*self.people.values(), *self.seated(space))
        ]
        company = f"in a room with {', '.join(self.people)}"
        return {
            "members": members,
            "notes": {id_: f"You are {self.name_of(id_)}, {company}." for id_ in takers},
        }

    def lines(self, space: str) -> list[Json]:
        said = [line for line in self.messages.values() if line["space_id"] == space]
        return [{key: value for key, value in line.items() if key != "attachments"} for line in said[-40:]]

    def keep_line(self, event: Json, files: Sequence[Json]) -> str:
        actor, message_id = event["actor"], f"msg_{event['id'][4:]}"
        self.messages[message_id] = {
            "kind": "said",
            "at": event["ts"],
            "from": {**actor, "name": self.name_of(actor["id"])},
            "message_id": message_id,
            "space_id": event["space_id"],
            "text": event["text"],
            "attachments": list(files),
        }
        return message_id

    def describe(self, file_id: str) -> Json:
        file = self.files[file_id]
        return {
            "attachment_id": file_id,
            "filename": file.name,
            "mime_type": file.mime,
            "byte_size": len(file.data),
            "sha256": hashlib.sha256(file.data).hexdigest(),
        }

    # What the harness writes. Each raises `Refusal`.

    def accept(self, event: Json) -> Json:
        key = event.get("idempotency_key")
        if not isinstance(key, str):
            raise Refusal("invalid_frame", "an event needs an idempotency_key")
        if key in self._keys:
            return {"idempotency_key": key, "seq": self._keys[key], "duplicate": True}
        if (kind := str(event.get("type"))) not in rules.EVENTS:
            raise Refusal("forbidden", f"a harness may not send {kind}")
        rules.check(rules.EVENTS[kind], event)
        actor = self._actor_of(event)
        run = self._run_of(event, actor)
        self._check_references(event)
        fields = {name: value for name, value in event.items() if name not in ("type", "actor")}
        if kind == "approval.resolved":
            fields["resolved_by"] = self.harness
        logged = self.append(kind, event["space_id"], actor, **fields)
        self._keys[key] = logged["seq"]
        if run:
            run.events.append(logged)
            run.state = {"run.completed": "completed", "run.failed": "failed"}.get(kind, run.state)
        self._show(logged)
        held = {"held": True} if kind == "message.post" and not self._hand_on(logged) else {}
        return {"idempotency_key": key, "seq": logged["seq"], "duplicate": False, **held}

    def register(self, body: Json) -> Json:
        rules.check(rules.Registration, body)
        if body["key"] in self.deleted_keys:
            raise Refusal("forbidden", "that agent was deleted")
        if known := next((agent for agent in self.agents.values() if agent["key"] == body["key"]), None):
            return known
        origin = {name: body[name] for name in ("made_for", "forked_from") if name in body}
        if origin and not (asks := [event for event in self.log if _answers(body, event)]):
            raise Refusal("invalid_event", "nobody asked for this agent")
        in_time = (
            origin
            and (datetime.now(UTC) - datetime.fromisoformat(asks[-1]["ts"])).total_seconds() <= ASK_SECONDS
        )
        return self.add_agent(body["key"], body["name"], body.get("space_id") if in_time else None, **origin)

    def claim(self, body: Json) -> Json:
        rules.check(rules.Claim, body)
        space = body["space_id"]
        if space not in self.asked_rooms:
            raise Refusal("forbidden", "the room was not asked of this harness")
        if claimed := space in self.own_rooms:
            self.own_rooms.remove(space)
            self.add_agent(body["key"], "Hermes", space)
        return {"space_id": space, "claimed": claimed}

    def _actor_of(self, event: Json) -> str:
        seated = self.seated(event["space_id"])
        if "actor" not in event and len(seated) > 1:
            raise Refusal("invalid_event", "name the agent that speaks")
        actor: str = event["actor"]["id"] if "actor" in event else next(iter(seated), "")
        if actor not in seated:
            raise Refusal("forbidden", "not a member of that space")
        return actor

    def _run_of(self, event: Json, actor: str) -> Run | None:
        if (run_id := event.get("run_id")) is None:
            return None
        if event["type"] == "run.started":
            if run_id in self.runs:
                raise Refusal("invalid_event", "the run has started already")
            self.runs[run_id] = Run(run_id, event["space_id"], actor)
        if (run := self.runs.get(run_id)) is None:
            raise Refusal("not_found", "nobody started that run")
        if run.state not in ("running", "paused") and event["type"] not in _OUTCOMES:
            raise Refusal("invalid_event", "the run has ended")
        return run

    def _check_references(self, event: Json) -> None:
        if not set(event.get("upload_ids", ())) <= self.files.keys():
            raise Refusal("invalid_event", "no such upload")
        if (
            "reply_to" in event
            and self.messages.get(event["reply_to"], {}).get("space_id") != event["space_id"]
        ):
            raise Refusal("invalid_event", "no such message in this room")
        if event["type"] in _OUTCOMES:
            if (card := self.cards.get(event["approval_id"])) is None or card["run_id"] != event["run_id"]:
                raise Refusal("not_found", "no such approval in this run")
            if event["type"] == "approval.resolved" and "answer" in card:
                raise Refusal("invalid_event", "the first answer wins")

    def _show(self, event: Json) -> None:
        chat = ".".join(id_ for id_ in (event["space_id"], event["actor"]["id"]) if id_ != self.harness)
        match event:
            case {"type": "message.post", "text": text}:
                uploads, reply_to = event.get("upload_ids", ()), event.get("reply_to")
                file = self.files[uploads[0]] if uploads else None
                post_id = self.keep_line(event, list(map(self.describe, uploads)))
                self._posted.append(
                    Posted(post_id, chat, text, None, reply_to, file, pings=self._pings(text))
                )
            case {"type": "approval.request", "approval_id": card_id}:
                self.cards[card_id] = dict(event)
                text = event.get("preview", {}).get("body", "")
                self._posted.append(Posted(card_id, chat, text, buttons=("Approve", "Deny")))
            case {"type": "question.ask", "ask_id": card_id, "questions": [question, *_]}:
                self.cards[card_id] = dict(event)
                labels = tuple(option["label"] for option in question["options"])
                self._posted.append(Posted(card_id, chat, question["prompt"], buttons=labels))
            case {"type": "approval.resolved", "approval_id": card_id, "decision": decision}:
                self.cards[card_id]["answer"] = decision
                for post in self._posted:
                    post.buttons = () if post.id == card_id else post.buttons

    def _hand_on(self, post: Json) -> bool:
        """Give a turn to each other agent that the post mentions. False if it is held from them."""
        space, author = post["space_id"], post["actor"]["id"]
        named = {word.lower() for word in _MENTION.findall(post["text"])}
        others = (agent for agent in self.seated(space) if agent != author)
        takers = [agent for agent in others if self.name_of(agent).replace(" ", "").lower() in named]
        if takers and space not in self.holding:
            fields = {"message_id": f"msg_{post['id'][4:]}", "text": post["text"], "for": takers}
            fields |= {"from": self.sender(author), "room": self.room_note(space, takers)}
            self.append("message.new", space, author, **fields)
        return not (takers and space in self.holding)

    def _pings(self, text: str) -> tuple[str, ...]:
        handles = {name.lower(): id_ for name, id_ in self.people.items()} | {"all": "everyone"}
        return tuple(handles[word.lower()] for word in _MENTION.findall(text) if word.lower() in handles)


def _answers(body: Json, ask: Json) -> bool:
    if ask["type"] == "agent.fork":
        return bool((ask["agent_id"], ask["space_id"]) == (body.get("forked_from"), body.get("space_id")))
    return bool(ask["type"] == "agent.asked" and ask["id"] == body.get("made_for"))
