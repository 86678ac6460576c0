"""Invitations, direct chats, upgrades and kicks, on a real Synapse."""

import uuid
from contextlib import ExitStack

import pytest
from hermes_troupe.platforms.matrix import intake
from hermes_troupe.platforms.port import Audience, Message, Person, Post, Refused, Sent, Target
from lab.chats import Scene
from support.link import until

pytestmark = pytest.mark.matrix


@pytest.fixture(scope="module")
def scene(synapse):
    """Its own, since these tests leave rooms and invitations behind."""
    with ExitStack() as stack:
        yield Scene(synapse, stack, chats=1)


def invited(scene, host, **options):
    return scene.room(None, host, [], invite=[scene.bot.id], **options)


def is_in(scene, room):
    return room in scene.synapse.call(scene.bot, "GET", "joined_rooms")["joined_rooms"]


def post(target, text="Hello."):
    return Post(uuid.uuid4().hex, target, text)


def serving(*chats, **others):
    return {"audience": Audience(frozenset(chats), **others)}


async def test_it_accepts_only_the_invitations_that_the_config_allows(rig, scene):
    enabled = scene.room("Enabled", scene.chen, [])
    async with rig.connected(**serving(enabled, dms=frozenset([rig.ben]), admins=frozenset([rig.ada]))):
        unwelcome = [invited(scene, scene.ben), invited(scene, scene.chen, direct=True)]
        assert "invite it" in rig.link.warnings[f"absent:{enabled}"]
        scene.chen.invite(enabled, scene.bot.id)
        welcome = [enabled, invited(scene, scene.ben, direct=True), invited(scene, scene.ada)]
        await until(lambda: all(is_in(scene, room) for room in welcome))
        heard = [
            await rig.link.event(Message, id=host.say(room, "hi"))
            for room, host in zip(welcome, (scene.chen, scene.ben, scene.ada), strict=True)
        ]
    assert [message.direct for message in heard] == [False, True, False]
    assert not any(is_in(scene, room) for room in unwelcome)
    assert not rig.link.warnings

    async with rig.connected(**serving(unwelcome[0])):
        await until(lambda: is_in(scene, unwelcome[0]))
    scene.synapse.call(scene.bot, "POST", f"rooms/{unwelcome[1]}/leave")


async def test_hermess_own_users_can_invite_it_only_if_other_chats_go_to_hermes(rig, scene):
    room, env = invited(scene, scene.chen), rig.sim.env | {"MATRIX_ALLOWED_USERS": rig.chen}
    async with rig.connected(env=env):
        await rig.hear()
        assert not is_in(scene, room)
    async with rig.connected(env=env, **serving(passes_on=True)):
        await until(lambda: is_in(scene, room))


async def test_it_reads_what_followed_its_invitation_and_not_the_rooms_past(rig, scene, monkeypatch):
    monkeypatch.setattr(intake, "TIMELINE_LIMIT", 1)
    async with rig.connected():
        pass
    room = scene.room("Old", guests=[])
    rig.sim.say(room, rig.ada, "long ago", mention=True)
    scene.ada.invite(room, scene.bot.id)
    said = [rig.sim.say(room, rig.ada, f"are you there? {n}", mention=True) for n in range(2)]
    async with rig.connected(**serving(room)):
        await rig.link.event(Message, id=said[-1])
    assert [message.id for message in rig.link.of(Message)] == said


async def test_a_first_start_answers_nothing_old_in_a_room_that_it_then_joins(rig, scene):
    room = invited(scene, scene.ada)
    rig.sim.say(room, rig.ada, "last week", mention=True)
    async with rig.connected(**serving(room)):
        await until(lambda: is_in(scene, room))
        new = await rig.hear(chat=room)
    assert rig.link.of(Message) == [new]


async def test_a_direct_chat_cannot_be_made_into_an_enabled_group(rig, scene):
    async with rig.connected(**serving(dms=None)):
        room = invited(scene, scene.ben, direct=True)
        await rig.link.event(Message, id=scene.ben.say(room, "just us"), direct=True)
        rig.link.chats[room] = []
        scene.ben.invite(room, rig.chen)
        scene.ben.say(room, "meet my friend", mention=scene.bot)
        await until(lambda: not is_in(scene, room))
        scene.ben.invite(room, scene.bot.id)
        await rig.hear()
        assert not is_in(scene, room)
    assert [message.text for message in rig.link.of(Message) if message.chat == room] == ["just us"]
    scene.synapse.call(scene.bot, "POST", f"rooms/{room}/leave")


async def test_a_post_to_a_person_opens_one_direct_chat_and_keeps_to_it(rig, scene, person):
    dana = person("Dana")
    target = Target("", person=Person(dana.id), direct=True)
    connector = rig.build(env=rig.sim.env | {"MATRIX_E2EE_MODE": "off"})
    assert isinstance(await connector.send(post(target, "One.")), Sent)
    assert isinstance(await connector.send(post(Target(dana.id), "Two.")), Sent)
    [room] = {each.chat for each in rig.sim.posted}
    dana.join(room)
    await until(lambda: [event.body for event in dana.messages(room)] == ["One.", "Two."])
    dana.invite(room, rig.ben)
    await connector.send(post(target, "For you alone."))
    await connector.aclose()
    assert rig.sim.posted[-1].chat != room


async def test_a_kick_is_told_and_it_comes_back_only_when_invited(rig, scene):
    room = scene.room("Public", guests=[scene.bot], preset="public_chat")
    rig.link.chats[room] = []
    async with rig.connected(**serving(room)) as connector:
        scene.ada.call("POST", f"rooms/{room}/kick", {"user_id": scene.bot.id})
        [told] = await until(lambda: rig.link.told)
        assert f"{rig.ada} removed the bot from {room}" in told
        assert rig.link.warnings == {f"absent:{room}": told}
        outcome = await connector.send(post(Target(room)))
        assert isinstance(outcome, Refused)
        assert "not in the room" in outcome.reason
        rig.sim.say(room, rig.ada, "behind its back", mention=True)
        await rig.hear()
        assert not is_in(scene, room)

        scene.ada.invite(room, scene.bot.id)
        await rig.hear("welcome back", chat=room)
    assert [message.text for message in rig.link.of(Message) if message.chat == room] == ["welcome back"]
    assert not rig.link.warnings


def upgrade(scene, room):
    new = scene.ada.call("POST", f"rooms/{room}/upgrade", {"new_version": "12"})["replacement_room"]
    scene.witnesses[new] = scene.ada
    return new


async def test_an_upgraded_private_room_stays_the_same_chat(rig, scene):
    old = scene.room("Private", guests=[scene.bot])
    async with rig.connected(**serving(old)):
        asked = await rig.hear(chat=old)
        new = upgrade(scene, old)
        await until(lambda: "invite it" in rig.link.warnings.get(f"absent:{new}", ""))
        scene.ada.invite(new, scene.bot.id)
        assert (await rig.hear(chat=new)).chat == old
    async with rig.connected(**serving(old)) as connector:
        assert (await rig.hear(chat=new)).chat == old
        late = Target(old, asked.id, asked.id, asked.route, asked.author)
        assert isinstance(await connector.send(post(late, "Sorry for the wait.")), Sent)
    [answer] = rig.sim.posted
    assert (answer.chat, answer.thread, answer.text) == (new, None, "Ada: Sorry for the wait.")
    assert not rig.link.warnings


async def test_it_follows_an_upgrade_that_happened_while_it_was_away(rig, scene):
    old = scene.room("Public", guests=[scene.bot], preset="public_chat")
    async with rig.connected(**serving(old)):
        pass
    said = rig.sim.say(upgrade(scene, old), rig.ada, "still with us?", mention=True)
    async with rig.connected(**serving(old)):
        assert (await rig.link.event(Message, id=said)).chat == old


async def test_a_tombstone_cannot_annex_another_room(rig, scene):
    room = scene.room("Greedy", scene.ben, [scene.bot])
    async with rig.connected(**serving(room)) as connector:
        tombstone = {"body": "moved", "replacement_room": rig.chat}
        scene.ben.call("PUT", f"rooms/{room}/state/m.room.tombstone/", tombstone)
        await rig.link.event(Message, id=scene.ben.say(room, "done"))
        assert (await rig.hear()).chat == rig.chat
        await connector.send(post(Target(room)))
    assert [each.chat for each in rig.sim.posted] == [room]
