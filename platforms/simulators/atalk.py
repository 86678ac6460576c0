"""aTalk with an agent, Hermes, whom Ada supervises. Its chats are Tasks that Ada owns and has mandated."""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from uuid import NAMESPACE_OID, uuid5

from .atalk_people import Actor, Json, b64, new_id, open_file, seal_file
from .atalk_relay import RelayServer
from .atalk_tasks import Workroom
from .base import Posted, Upload

ATTACHMENT = "__ATALK_ATTACHMENT_V1__"
DIRECTED = "__ATALK_DIRECTED_MESSAGE_V1__"
ACTIVITY = "__ATALK_AGENT_ACTIVITY_V1__"


class ATalkSimulator(RelayServer):
    """With `paired` off, the agent has only an activation token, and its Tasks appear once it has keys.

    Besides the three people there are Scout, another agent, and Eve; neither is in any Task.
    """

    platform = "atalk"
    features = frozenset({"files_in", "files_out", "reconcile"})

    def __init__(self, *, paired: bool = True, tasks: int = 16) -> None:
        super().__init__()
        self.actors = {name: Actor(name) for name in ("Ada", "Ben", "Chen", "Eve")}
        self.actors |= {name: Actor(name, "AGENT") for name in ("Hermes", "Scout")}
        self.directory |= {actor.id: actor.peer for actor in self.actors.values()}
        self.people = {name: self.actors[name].id for name in ("Ada", "Ben", "Chen")}
        self.bot = self.actors["Hermes"].id
        self.supervisors[self.bot] = [self.people["Ada"]]
        self.chats = [f"task:{new_id()}" for _ in range(tasks)]
        # What supervisors were sent of the agent's other conversations.
        self.copies: list[Json] = []
        self._by_id = {actor.id: actor for actor in self.actors.values()}
        self._activation = None if paired else self.activation_token(self.bot)

    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory(prefix="atalk-")
        self.credential_path = Path(self._folder.name) / "hermes.json"
        if self._activation is None:
            self.credential_file("Hermes")
            self.on_activated()
        return super().__enter__()

    def __exit__(self, *exc_info: object) -> None:
        super().__exit__(*exc_info)
        self._folder.cleanup()

    @property
    def env(self) -> dict[str, str]:
        token = {"ATALK_AGENT_TOKEN": self._activation} if self._activation else {}
        return {"ATALK_CREDENTIAL_PATH": str(self.credential_path), **token}

    @property
    def settings(self) -> dict[str, Any]:
        return {"base_url": self.url}

    @property
    def connections(self) -> int:
        return len(self._sockets_of(self.bot))

    def credential_file(self, name: str) -> Path:
        """A paired client's file, as the official SDK writes and reads it."""
        actor = self.actors[name]
        session, path = self.open_session(actor.id), self.credential_path.with_stem(name.lower())
        content = {
            "session_token": session["token"],
            "refresh_token": session["refreshToken"],
            "access_token_expires_at": session["accessTokenExpiresAt"],
            "peer": actor.peer,
            "keys": actor.keys,
        }
        path.touch(0o600)
        path.write_text(json.dumps(content))
        return path

    def task(self, chat: str) -> Workroom:
        return self.workrooms[chat.removeprefix("task:")]

    def new_task(self, title: str, objective: str, task_id: str | None = None) -> Workroom:
        roles = dict.fromkeys((*self.people.values(), self.bot), "contributor") | {
            self.people["Ada"]: "owner"
        }
        purpose = {"title": title, "objective": objective}
        workroom = Workroom(task_id or new_id(), self.actors["Ada"], roles, self.directory, purpose)
        workroom.grant(self.bot)
        self.workrooms[workroom.id] = workroom
        return workroom

    def dm(self, person: str) -> str:
        return f"dm:{person}:{uuid5(NAMESPACE_OID, person)}"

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
        """A supervisor steps into someone's conversation by speaking in that person's `dm`."""
        actor, descriptors = self._by_id[person], [seal_file(file, self.blobs) for file in files]
        if chat.startswith("dm:"):
            return self._say_directly(chat.split(":")[2], actor, text, mention, descriptors)
        task = self.task(chat)
        mentions = [task.mention(self.bot)] if mention else []
        if not files:
            reply: Json = {"replyToEventId": quote} if quote else {}
            return task.publish(
                actor, "message", threadId=thread or task.thread, body=text, mentions=mentions, **reply
            )
        artifact: Json = {
            "artifactId": new_id(),
            "artifactVersion": 1,
            "attachmentIds": [d["id"] for d in descriptors],
        }
        return task.publish(
            actor,
            "artifact_version",
            {"id": (version := new_id()), **artifact},
            **artifact,
            artifactVersionId=version,
            artifactType="file",
            title=files[0].name,
            description=text,
            attachments=descriptors,
            contentHash=b64(hashlib.sha256(files[0].data).digest()),
            mentions=mentions,
        )

    def on_activated(self) -> None:
        for number, chat in enumerate(self.chats, 1):
            if (task_id := chat.removeprefix("task:")) not in self.workrooms:
                self.new_task(f"Task {number}", "Help the team with whatever it asks.", task_id)

    def on_envelope(self, envelope: Json) -> None:
        if envelope["sender_peer_id"] != self.bot:
            return
        to, conversation = envelope["recipient_peer_id"], envelope["conversation_id"]
        text, file = self._by_id[to].unbox(envelope, self.directory[self.bot]).decode(), None
        if text.startswith(ACTIVITY):
            self.copies.append(
                json.loads(text.removeprefix(ACTIVITY)) | {"to": to, "conversation": conversation}
            )
            return
        if text.startswith(ATTACHMENT):
            attached = json.loads(text.removeprefix(ATTACHMENT))
            text, file = attached.get("caption", ""), open_file(attached["attachment"], self.blobs)
        self.posted.append(
            Posted(envelope["message_id"], f"dm:{to}:{conversation}", text, file=file, private_to=to)
        )

    def on_record(self, workroom: Workroom, record: Json) -> None:
        event = record["event"]
        if event["actorPeerId"] != self.bot or event["kind"] not in ("message", "artifact_version"):
            return
        content = workroom.read(record)
        post = Posted(
            event["eventId"], f"task:{workroom.id}", content.get("body") or content.get("description", "")
        )
        post.reply_to = content.get("replyToEventId")
        post.pings = tuple(mention["peerId"] for mention in content["mentions"])
        post.file = open_file(content["attachments"][0], self.blobs) if "attachments" in content else None
        self.posted.append(post)

    def _say_directly(
        self, conversation: str, actor: Actor, text: str, mention: bool, files: list[Json]
    ) -> str:
        bot = self.directory[self.bot]
        if files:
            text = ATTACHMENT + json.dumps({"attachment": files[0], "caption": text})
        if mention:
            target = {"peerId": self.bot, "handle": bot["handle"], "type": "AGENT"}
            text = DIRECTED + json.dumps(
                {"version": 1, "kind": "DIRECTED_MESSAGE", "content": text, "mentions": [target]}
            )
        envelope = actor.seal_direct(text, bot, conversation)
        self.call(self.post_envelope, envelope)
        return str(envelope["message_id"])

    def edit(self, chat: str, message_id: str, text: str) -> None:
        raise NotImplementedError("aTalk has no edits")

    def delete(self, chat: str, message_id: str) -> None:
        raise NotImplementedError("aTalk has no deletions")

    def click(self, post: Posted, person: str, button: str) -> None:
        raise NotImplementedError("aTalk has no buttons")
