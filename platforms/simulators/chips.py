"""Chips, as the people in a workspace use it.

A chat is one agent in one room, written `<space>.<agent>`. Each of `chats` starts with an agent of its own.
"""

from collections.abc import Sequence
from typing import Any

from .base import Posted, Upload
from .chips_api import ChipsServer
from .chips_workspace import Json, Run, new_id


class ChipsSimulator(ChipsServer):
    platform = "chips"
    features = frozenset(
        {
            "ambient",
            "quotes",
            "edits",
            "deletions",
            "files_in",
            "files_out",
            "buttons",
            "reconcile",
            "backfill",
        }
    )

    def __init__(self, chats: int = 16, by_link: bool = False) -> None:
        super().__init__()
        self.by_link = by_link
        workspace = self.workspace
        self.people = workspace.people
        rooms = {workspace.harness: self.home} | {f"room-{n}": new_id("spc") for n in range(1, chats)}
        agents = [workspace.add_agent(key, "Hermes", room) for key, room in rooms.items()]
        self.chats = [f"{agent['room']}.{agent['agent_id']}" for agent in agents]

    @property
    def env(self) -> dict[str, str]:
        if self.by_link:
            return {"CHIPS_JOIN_LINK": self.join_link}
        return {
            "CHIPS_URL": self.url,
            "CHIPS_HARNESS_ID": self.workspace.harness,
            "CHIPS_HARNESS_TOKEN": self.token,
            "CHIPS_SPACE_ID": self.home,
        }

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    @property
    def join_link(self) -> str:
        return f"{self.url}/j/{self.link_secret}"

    def dm(self, person: str) -> str:
        """Chips has only rooms."""
        return self.chats[0]

    def runs(self, chat: str) -> list[Run]:
        space, _, agent = chat.partition(".")
        every = list(self.workspace.runs.values())
        return [run for run in every if run.space == space and agent in ("", run.agent)]

    def chat_in(self, space: str) -> str | None:
        """That of the room's first agent."""
        agents = [agent for agent in list(self.workspace.agents.values()) if agent["room"] == space]
        return f"{space}.{agents[0]['agent_id']}" if agents else None

    # In a room

    def say(
        self,
        chat: str,
        person: str,
        text: str,
        *,
        mention: bool = False,
        thread: str | None = None,
        quote: str | None = None,
        files: Sequence[Upload] = (),
    ) -> str:
        return self.call(self._say, chat, person, text, mention, quote, files)

    def edit(self, chat: str, message_id: str, text: str) -> None:
        line = self.workspace.messages[message_id]
        line["text"] = text
        self.emit("message.edited", chat, line["from"]["id"], message_id=message_id, text=text)

    def delete(self, chat: str, message_id: str) -> None:
        line = self.call(self.workspace.messages.pop, message_id)
        self.emit("message.deleted", chat, line["from"]["id"], message_id=message_id)

    def redeliver(self, message_id: str) -> None:
        [event] = [event for event in self.workspace.log if event["id"][4:] == message_id[4:]]
        self.push({"frame": "event", "event": event})

    def click(self, post: Posted, person: str, button: str) -> None:
        """As Chips does, it ignores all but the first answer, and anyone whom the card does not name."""
        card = self.workspace.cards[post.id]
        if "answer" in card or person not in card.get("approvers", [person]):
            return
        if card["type"] == "approval.request":
            self.resolve(post, person, "approved" if button == "Approve" else "denied")
            return
        [question] = card["questions"]
        values = [option["value"] for option in question["options"] if option["label"] == button]
        card["answer"] = {"question_id": question["question_id"], "values": values}
        card["answer"] |= {} if values else {"free_text": button}
        post.buttons = ()
        fields = {"ask_id": post.id, "answers": [card["answer"]], "answered_by": person}
        self.emit("question.answered", post.chat, person, run_id=card["run_id"], **fields)

    def resolve(self, post: Posted, by: str, decision: str) -> None:
        """`by` may be `system`, for Chips's own policy."""
        card = self.workspace.cards[post.id]
        card["answer"], post.buttons = decision, ()
        fields = {"approval_id": post.id, "decision": decision, "scope": "once", "resolved_by": by}
        self.emit("approval.resolved", post.chat, by, run_id=card["run_id"], **fields)

    def steer(self, run: Run, person: str, mode: str, text: str) -> None:
        sender = {"from": self.workspace.sender(person)}
        self.emit("run.steer", run.space, person, run_id=run.id, mode=mode, text=text, **sender)

    def cancel(self, run: Run, person: str) -> None:
        self.call(self.workspace.cancel, run, person)

    def pause(self, run: Run, by: str) -> None:
        """`by` may be `system`, as at a spending ceiling."""
        run.state = "paused"
        self.emit("run.pause", run.space, by, run_id=run.id, by=by)

    def resume(self, run: Run, person: str) -> None:
        run.state = "running"
        self.emit("run.resume", run.space, person, run_id=run.id, by=person)

    def give_feedback(self, post: Posted, person: str, *, reaction: str = "", correction: str = "") -> None:
        fields = (
            {"kind": "reaction", "reaction": reaction}
            if reaction
            else {"kind": "correction", "text": correction}
        )
        sender = {"from": self.workspace.sender(person)}
        self.emit("feedback", post.chat, person, message_id=post.id, **fields, **sender)

    def emit(self, type_: str, chat: str, actor: str, **fields: Any) -> Json:
        return self.call(lambda: self.workspace.append(type_, chat.partition(".")[0], actor, **fields))

    def open_thread(self, chat: str, person: str) -> str:
        """Returns the agent's chat in it."""
        (room, _, agent), thread = chat.partition("."), new_id("spc")
        self.workspace.parents[thread] = room
        self.emit("space.created", thread, person, kind="thread", parent_space_id=room)
        return f"{thread}.{agent}"

    def erase_room(self, chat: str, person: str) -> None:
        room, _, agent = chat.partition(".")
        self.move(agent, None)
        threads = [thread for thread, parent in self.workspace.parents.items() if parent == room]
        self.emit("space.erased", "", person, erased=[room, *threads])

    # On an agent's page. Those that open a room return its id.

    def open_space(self, person: str, first_words: str) -> str:
        space = new_id("spc")
        self.workspace.own_rooms.add(space)
        self.workspace.asked_rooms.add(space)
        self.emit("space.created", space, person, asked_of=self.workspace.harness)
        self.say(space, person, first_words, mention=True)
        return space

    def ask_for_agent(self, person: str, name: str, **fields: Any) -> str:
        space = new_id("spc")
        self.emit(
            "agent.asked", space, person, harness_id=self.workspace.harness, name=name, by=person, **fields
        )
        return space

    def fork(self, chat: str, person: str) -> str:
        space = new_id("spc")
        self.emit("agent.fork", space, person, agent_id=chat.partition(".")[2], by=person)
        return space

    def move(self, agent: str, space: str | None) -> None:
        self.call(self.workspace.move, agent, space)

    def rename_agent(self, agent: str, person: str, name: str) -> None:
        self.workspace.agents[agent]["name"] = name
        self.emit("agent.updated", "", person, agent_id=agent, name=name)

    def delete_agent(self, agent: str, person: str) -> None:
        self.move(agent, None)
        self.workspace.deleted_keys.add(self.call(self.workspace.agents.pop, agent)["key"])
        self.emit("agent.deleted", "", person, agent_id=agent, harness_id=self.workspace.harness, by=person)

    def file_of(self, chat: str, name: str) -> Json | None:
        """From the latest copy of the agent's context, with a shared file's text. "" is the shared set."""
        shared = self.contexts.get("", [{"shared": []}])[-1]["shared"]
        files = self.contexts.get(chat.partition(".")[2], [{}])[-1].get("files", []) if chat else shared
        by_id = {file["id"]: file for file in shared}
        return next((by_id.get(f.get("shared"), {}) | f for f in files if f["name"] == name), None)

    def edit_file(self, chat: str, person: str, name: str, text: str, base_hash: str | None) -> str:
        edit = {"edit_id": new_id("edt"), "asked_by": person}
        edit |= {"agent_id": chat.partition(".")[2]} if chat else {}
        self.push(
            {"frame": "context.edit", **edit, "name": name, "text": text, "base_hash": base_hash}, "context"
        )
        return edit["edit_id"]

    def verdict_on(self, chat: str, edit_id: str) -> Json | None:
        """The copy that answers or refuses an edit."""
        copies = list(self.contexts.get(chat.partition(".")[2], []))
        return next(
            (c for c in copies if edit_id in (c.get("answers"), c.get("refuses", {}).get("edit_id"))), None
        )

    def _say(
        self, chat: str, person: str, text: str, mention: bool, quote: str | None, files: Sequence[Upload]
    ) -> str:
        workspace, (space, _, agent) = self.workspace, chat.partition(".")
        stored = {new_id("att"): file for file in files}
        workspace.files |= stored
        event_id, attachments = new_id("evt"), list(map(workspace.describe, stored))
        fields: Json = {"id": event_id, "message_id": f"msg_{event_id[4:]}", "from": workspace.sender(person)}
        fields |= {"text": text, "attachments": attachments}
        if quote:
            fields |= {"reply_to": quote, "replying_to": workspace.messages[quote]}
        if mention:
            fields |= self._for(space, agent or workspace.harness, text)
        event = workspace.append("message.new" if mention else "message.overheard", space, person, **fields)
        return workspace.keep_line(event, attachments)

    def _for(self, space: str, taker: str, text: str) -> Json:
        workspace = self.workspace
        return {
            **({"for": [taker]} if "agents" in workspace.capabilities else {}),
            "text": f"@{workspace.name_of(taker).replace(' ', '')} {text}",
            "context": {"lines": self._since_it_spoke(space, taker), "truncated": False},
            "room": workspace.room_note(space, [taker]),
        }

    def _since_it_spoke(self, space: str, taker: str) -> list[Json]:
        lines = self.workspace.lines(space)
        spoke = [index for index, line in enumerate(lines) if line["from"]["id"] == taker]
        return lines[spoke[-1] + 1 :] if spoke else lines
