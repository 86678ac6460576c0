"""Real Synapse and real clients, in the shape that the shared suites expect of a simulator."""

import time

from hermes_troupe.platforms.simulators.base import Posted, Upload
from lab.people import PATIENCE, Event, Person
from lab.proxy import FaultProxy

_BUTTONS = {"✅": "Approve", "❌": "Deny"}


class Scene:
    """A bot, Ada, Ben and Chen, and rooms that they are all in. `stack` ends the people's clients."""

    def __init__(self, synapse, stack, chats=3, encrypted=False):
        self.synapse, self.encrypted = synapse, encrypted
        self.bot = synapse.register("Hermes")
        self.ada, self.ben, self.chen = self.people = [
            stack.enter_context(Person(synapse, synapse.register(name))) for name in ("Ada", "Ben", "Chen")
        ]
        # A member of each room, whose client shows what the bot has posted there.
        self.witnesses = {}
        self._dms = {}
        self.chats = [self.room(f"Room {number}") for number in range(chats)]

    def room(self, name, host=None, guests=None, **options):
        """A new room. `guests` are accounts, which join it; by default, everyone."""
        host = host or self.ada
        guests = [self.bot, self.ben.account, self.chen.account] if guests is None else guests
        options = {"encrypted": self.encrypted, "invite": [guest.id for guest in guests]} | options
        room = host.create_room(name, **options)
        for guest in guests:
            self.synapse.call(guest, "POST", f"rooms/{room}/join")
        self.witnesses[room] = host
        return room

    def dm(self, person):
        if person.id not in self._dms:
            self._dms[person.id] = self.room(None, person, [self.bot], direct=True)
        return self._dms[person.id]


class MatrixChats(FaultProxy):
    """A new device of the scene's bot, for one store. With no argument, it uses the class's `scene`."""

    platform = "matrix"
    scene = None
    features = frozenset(
        [
            "ambient",
            "threads",
            "quotes",
            "edits",
            "deletions",
            "files_in",
            "files_out",
            "buttons",
            "reconcile",
            "backfill",
        ]
    )

    def __init__(self, scene=None):
        self.scene = scene or self.scene
        super().__init__(self.scene.synapse)
        self.device = self.synapse.log_in(self.scene.bot)
        self.chats = self.scene.chats
        self.people = {person.name: person.id for person in self.scene.people}
        self._posts, self._reactions, self._taps = {}, {}, {}

    def __exit__(self, *exc_info):
        super().__exit__(*exc_info)
        # Or people would go on encrypting for it. A test may have signed it out already.
        self.synapse.http.post(
            "/_matrix/client/v3/logout", headers={"authorization": f"Bearer {self.device.token}"}
        )

    @property
    def env(self):
        return {"MATRIX_HOMESERVER": self.url, "MATRIX_ACCESS_TOKEN": self.device.token}

    @property
    def settings(self):
        return {}

    def client(self, person):
        return next(each for each in self.scene.people if each.id == person)

    def dm(self, person):
        return self.scene.dm(self.client(person))

    def say(self, chat, person, text, *, mention=False, thread=None, quote=None, files=()):
        """An event holds one file, so the text is the caption of the last."""
        client, place = self.client(person), {"thread": thread, "reply_to": quote}
        bot = self.scene.bot if mention else None
        if not files:
            return client.say(chat, text, mention=bot, **place)
        *others, last = files
        for file in others:
            client.upload(chat, file.name, file.mime, file.data, **place)
        return client.upload(chat, last.name, last.mime, last.data, caption=text, mention=bot, **place)

    def edit(self, chat, message_id, text):
        self._author(chat, message_id).edit(chat, message_id, text)

    def delete(self, chat, message_id):
        self._author(chat, message_id).redact(chat, message_id)

    def click(self, post, person, button):
        """React. An option's reaction is its number in the post's text."""
        key = next((key for key, label in _BUTTONS.items() if label == button), None)
        if key is None:
            [line] = [line for line in post.text.splitlines() if line.endswith(f". {button}")]
            key = f"{line[0]}\ufe0f\u20e3"
        # The server refuses the same reaction twice, so a client takes the first one back.
        client, tap = self.client(person), (post.id, person, key)
        if tap in self._taps:
            client.redact(post.chat, self._taps[tap])
        self._taps[tap] = client.react(post.chat, post.id, key)
        return self._taps[tap]

    def accepted(self, room, event, kind, content):
        seen = Event(event, self.device.id, kind, content, False)
        witness = self.scene.witnesses.get(room, self.scene.ada)
        if kind == "m.room.encrypted":
            seen = _opened(witness, room, event) if room in self.scene.witnesses else seen
        target = self._posts.get(seen.relation.get("event_id"))
        if kind == "m.room.redaction":
            post, label = self._reactions.pop(content["redacts"])
            post.buttons = tuple(each for each in post.buttons if each != label)
        elif seen.type == "m.reaction":
            label = _BUTTONS.get(seen.relation["key"], seen.relation["key"])
            self._reactions[event] = (target, label)
            target.buttons = tuple(dict.fromkeys([*target.buttons, label]))
        elif seen.relation.get("rel_type") == "m.replace":
            if target:
                target.text = seen.content["m.new_content"]["body"]
                target.pings += _pings(seen.content)
        elif event not in self._posts:  # Synapse answers a repeated transaction with the same event.
            self._posts[event] = post = _posted(witness, room, seen)
            self.posted.append(post)

    def _author(self, chat, event):
        return self.client(self.scene.witnesses[chat].call("GET", f"rooms/{chat}/event/{event}")["sender"])


def _opened(witness, room, id_):
    deadline = time.monotonic() + PATIENCE / 4
    while True:
        found = [event for event in witness.events(room) if event.id == id_]
        if found and (found[0].type != "m.room.encrypted" or time.monotonic() > deadline):
            return found[0]
        assert time.monotonic() < deadline, f"{witness.name} never saw {id_}"
        time.sleep(0.02)


def _posted(witness, room, event):
    relation, content = event.relation, event.content
    post = Posted(event.id, room, event.body, pings=_pings(content))
    if relation.get("rel_type") == "m.thread":
        post.thread = relation["event_id"]
    post.reply_to = relation.get("m.in_reply_to", {}).get("event_id")
    if "url" in content or "file" in content:
        post.file = Upload(content["filename"], content["info"]["mimetype"], witness.download(event))
    return post


def _pings(content):
    """By the rules of new servers and of old ones together."""
    mentions = content.get("m.mentions", {})
    everyone = mentions.get("room") or "@room" in content.get("body", "").lower()
    return (*mentions.get("user_ids", ()), *(["everyone"] if everyone else []))
