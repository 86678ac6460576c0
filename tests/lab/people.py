"""A person's Matrix client: matrix-nio, with encryption, behind calls that block until they are done."""

import asyncio
import io
import logging
import threading
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, wraps
from html import escape

import nio
from nio.crypto.attachments import decrypt_attachment
from nio.store import SqliteMemoryStore

PATIENCE = 120

# It warns of each message that it cannot read yet, and of each reply that its schemas do not know.
logging.getLogger("nio").setLevel(logging.ERROR)


class ClientError(Exception):
    pass


@dataclass(frozen=True)
class Event:
    """As the person sees it. One that did not open keeps the type m.room.encrypted."""

    id: str
    sender: str
    type: str
    content: dict
    was_encrypted: bool

    @property
    def body(self):
        return self.content.get("body", "")

    @property
    def relation(self):
        return self.content.get("m.relates_to", {})


@cache
def _loop():
    """One for all clients, since nio's stores share global state."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="matrix-people", daemon=True).start()
    return loop


def _blocking(method):
    @wraps(method)
    def call(*args, **options):
        return asyncio.run_coroutine_threadsafe(method(*args, **options), _loop()).result(PATIENCE)

    return call


def _checked(response):
    if isinstance(response, nio.ErrorResponse):
        raise ClientError(str(response))
    return response


class _Client(nio.AsyncClient):
    """A sync may discard a room's key, so none is applied while a message is being encrypted."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.sending = asyncio.Lock()

    async def receive_response(self, response):
        if not isinstance(response, nio.SyncResponse):
            return await super().receive_response(response)
        async with self.sending:
            return await super().receive_response(response)


class Person:
    """Syncs in the background while entered. Trusts every device, as nio knows no cross-signing."""

    def __init__(self, synapse, account):
        self.synapse, self.account = synapse, account
        self.id, self.name = account.id, account.name
        self._timelines = defaultdict(dict)
        self._readers = {}

    @_blocking
    async def __enter__(self):
        config = nio.AsyncClientConfig(store=SqliteMemoryStore, max_timeout_retry_wait_time=1)
        self.client = _Client(self.synapse.url, self.id, config=config)
        self.client.restore_login(self.id, self.account.device, self.account.token)
        self.client.add_event_callback(self._keep, (nio.Event, nio.BadEvent))
        _checked(await self.client.keys_upload())
        self._syncing = asyncio.create_task(self._sync())
        return self

    @_blocking
    async def __exit__(self, *exc_info):
        self._syncing.cancel()
        await asyncio.wait([self._syncing])
        await self.client.close()

    def call(self, method, path, body=None, **query):
        """Any other API call, such as a kick or an upgrade."""
        return self.synapse.call(self.account, method, path, body, **query)

    @_blocking
    async def run(self, function):
        """Await `function(nio_client)` on the clients' thread."""
        return await function(self.client)

    def create_room(self, name=None, *, invite=(), encrypted=True, direct=False, **options):
        """Return its id. `invite` holds user ids, and `options` are more keys for /createRoom."""
        state = [{"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}]
        body = {"preset": "private_chat", "invite": list(invite), "is_direct": direct}
        body |= {"initial_state": state if encrypted else [], **({"name": name} if name else {})}
        return self.call("POST", "createRoom", body | options)["room_id"]

    def invite(self, room, user):
        self.call("POST", f"rooms/{room}/invite", {"user_id": user})

    def join(self, room):
        self.call("POST", f"rooms/{room}/join")

    def members(self, room):
        return set(self.call("GET", f"rooms/{room}/joined_members")["joined"])

    def say(self, room, text, *, mention=None, reply_to=None, thread=None):
        """Return the event's id. `mention` is an account or a person, whose pill then leads the text."""
        return self.send(room, {"msgtype": "m.text", **_words(text, mention), **_relation(reply_to, thread)})

    def upload(self, room, name, mime, data, *, caption="", mention=None, reply_to=None, thread=None):
        """Post a file, which is encrypted if the room is."""
        kind = mime.partition("/")[0]
        content = {
            "msgtype": f"m.{kind}" if kind in ("image", "audio", "video") else "m.file",
            "filename": name,
            "info": {"mimetype": mime, "size": len(data)},
            **(_words(caption, mention) if caption or mention else {"body": name}),
        }
        return self.send(room, content | self._store(room, name, mime, data) | _relation(reply_to, thread))

    def edit(self, room, event, text):
        new = {"msgtype": "m.text", "body": text}
        relation = {"rel_type": "m.replace", "event_id": event}
        return self.send(room, new | {"body": f"* {text}", "m.new_content": new, "m.relates_to": relation})

    def react(self, room, event, key):
        relation = {"rel_type": "m.annotation", "event_id": event, "key": key}
        return self.send(room, {"m.relates_to": relation}, "m.reaction")

    @_blocking
    async def redact(self, room, event):
        return _checked(await self.client.room_redact(room, event)).event_id

    @_blocking
    async def send(self, room, content, type="m.room.message"):
        """Post any content. In an encrypted room, every device that has keys by now can read it."""
        is_encrypted = (await self._joined(room)).encrypted
        async with self.client.sending:
            if is_encrypted:
                await self._find_readers(room)
            sent = await self.client.room_send(room, type, content, ignore_unverified_devices=True)
        return _checked(sent).event_id

    @_blocking
    async def change_key(self, room):
        """The next message is encrypted under a new key, which is sent to each device first."""
        self.client.invalidate_outbound_session(room)

    @_blocking
    async def events(self, room, sender=None):
        """The room's timeline as synced so far, oldest first. It makes no request, so it can be polled."""
        if self._syncing.done():
            self._syncing.result()
        timeline = self._timelines[room]
        for event in timeline.values():
            if isinstance(event, nio.MegolmEvent):
                try:
                    timeline[event.event_id] = self.client.decrypt_event(event)
                except nio.EncryptionError:
                    continue  # Its key may yet come.
        return [_seen(event) for event in timeline.values() if sender in (None, event.sender)]

    def messages(self, room, sender=None):
        return [event for event in self.events(room, sender) if event.type == "m.room.message"]

    @_blocking
    async def download(self, event):
        """The bytes of a message's file."""
        file = event.content.get("file")
        data = _checked(await self.client.download((file or event.content)["url"])).body
        return (
            decrypt_attachment(data, file["key"]["k"], file["hashes"]["sha256"], file["iv"]) if file else data
        )

    @_blocking
    async def _store(self, room, name, mime, data):
        encrypt = (await self._joined(room)).encrypted
        stored, keys = await self.client.upload(
            io.BytesIO(data), mime, None if encrypt else name, encrypt=encrypt, filesize=len(data)
        )
        url = {"url": _checked(stored).content_uri}
        return {"file": keys | url} if encrypt else url

    async def _sync(self):
        while True:
            _checked(await self.client.sync(30_000, {"room": {"timeline": {"limit": 100}}}))
            if self.client.should_upload_keys:
                _checked(await self.client.keys_upload())

    async def _keep(self, room, event):
        self._timelines[room.room_id].setdefault(event.event_id, event)

    async def _joined(self, room):
        async with asyncio.timeout(PATIENCE / 2):
            while room not in self.client.rooms:
                await asyncio.sleep(0.02)
        return self.client.rooms[room]

    async def _find_readers(self, room):
        """Ask the server, since the sync that tells of a new member or device may still be on its way."""
        _checked(await self.client.joined_members(room))
        users = set(self.client.rooms[room].users)
        self.client.olm.users_for_key_query.update(users)
        _checked(await self.client.keys_query())
        if self._readers.get(room) != users:
            self._readers[room] = users
            self.client.invalidate_outbound_session(room)


def _seen(event):
    source = event.source
    was_encrypted = event.decrypted or source["type"] == "m.room.encrypted"
    return Event(event.event_id, event.sender, source["type"], source.get("content", {}), was_encrypted)


def _words(text, mention):
    if not mention:
        return {"body": text, "m.mentions": {}}
    pill = f'<a href="https://matrix.to/#/{mention.id}">{escape(mention.name)}</a>'
    return {
        "body": f"{mention.name}: {text}",
        "format": "org.matrix.custom.html",
        "formatted_body": f"{pill}: {escape(text)}",
        "m.mentions": {"user_ids": [mention.id]},
    }


def _relation(reply_to, thread):
    relation = {"m.in_reply_to": {"event_id": reply_to or thread}} if reply_to or thread else {}
    if thread:
        relation |= {"rel_type": "m.thread", "event_id": thread, "is_falling_back": not reply_to}
    return {"m.relates_to": relation} if relation else {}
