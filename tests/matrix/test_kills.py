"""A real gateway in encrypted rooms on Synapse, killed again and again under traffic."""

import os
from contextlib import ExitStack

import pytest
from kills.traffic import CHATS, Traffic
from kills.trial import dice, survive
from lab.chats import MatrixChats, Scene

KILLS = int(os.environ.get("KILLS", 20))

pytestmark = [pytest.mark.matrix, pytest.mark.timeout(0)]


class EncryptedTraffic(Traffic):
    def __init__(self, scene, *args):
        super().__init__(*args)
        self.scene = scene

    def services(self):
        return [MatrixChats(self.scene)]

    def waking(self, random):
        """One of a start's first requests, among which are those for keys."""
        requests = self.sims["matrix"].requests
        wanted = len(requests) + random.randint(1, 4)
        return lambda: len(requests) >= wanted

    def _new(self, sim, chat, kind):
        """People often change a room's key, so that kills also strike while keys arrive."""
        if self.random.random() < 0.3:
            for person in self.scene.people:
                person.change_key(chat)
        return super()._new(sim, chat, kind)


def test_every_promise_survives_kill_9_in_encrypted_rooms(synapse, tmp_path):
    with ExitStack() as stack:
        scene = Scene(synapse, stack, CHATS, encrypted=True)
        traffic = stack.enter_context(EncryptedTraffic(scene, dice("traffic"), tmp_path / "effects"))
        _, held = survive(traffic, KILLS, dice("kills"), tmp_path)
        seen = [
            event
            for room in scene.chats
            for event in scene.chen.events(room, scene.bot.id)
            if event.type not in ("m.room.member", "m.room.redaction")
        ]

    # The room's history settles every send that was in doubt.
    assert held == []
    # What a member's client shows: nothing in clear, nothing unreadable, and no post but those checked above.
    assert [event for event in seen if not event.was_encrypted or event.type == "m.room.encrypted"] == []
    posts = [e.id for e in seen if e.type == "m.room.message" and e.relation.get("rel_type") != "m.replace"]
    assert sorted(posts) == sorted(post.id for _, post in traffic.posted())
