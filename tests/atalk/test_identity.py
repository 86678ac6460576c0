"""Activation, rotation, revocation, and taking over from atalk-hermes."""

import json
import os
import stat
import subprocess
import sys

import pytest
import trio
from hermes_troupe.platforms.atalk import session
from hermes_troupe.platforms.atalk.switching import Settings
from hermes_troupe.platforms.port import Message, NeedsOperator, Refused, Sent, Setup
from hermes_troupe.platforms.simulators.atalk import ATalkSimulator
from hermes_troupe.runtime.core.blocks import claims
from support.atalk import SdkParty, reply
from support.conformance import Rig
from support.link import until

REFRESH = "POST /v1/agent-runtime/session/refresh"


@pytest.fixture
def unpaired(tmp_path):
    with ATalkSimulator(paired=False, tasks=1) as sim:
        yield Rig(sim, tmp_path)


def stored(rig):
    return json.loads(rig.sim.credential_path.read_text())


async def test_activation_writes_a_private_file_that_the_sdk_can_use(unpaired):
    rig, path = unpaired, unpaired.sim.credential_path
    async with rig.connected():
        await rig.hear()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert all(rig.sim.env["ATALK_AGENT_TOKEN"] not in file.read_text() for file in path.parent.iterdir())
    assert not list(path.parent.glob("*pairing*"))
    with SdkParty(rig.sim, "Hermes", credential_path=str(path)) as sdk:
        assert [event["content"]["body"] for event in sdk.events(rig.sim.task(rig.chat))] == ["hello"]


# Dies, with no clean-up, just before or just after its n-th replacement of a file.
CRASH = """
import os, sys, trio
from hermes_troupe.platforms.atalk.credentials import CredentialFile
from hermes_troupe.platforms.atalk.session import Session
import httpx, pathlib, time
url, path, token, step = sys.argv[1:]
steps, replace = iter(range(1, 99)), os.replace
def die():
    if next(steps) == int(step):
        os.kill(os.getpid(), 9)
os.replace = lambda *paths: (die(), replace(*paths), die())
client = httpx.AsyncClient(base_url=url, trust_env=False)
session = Session(client, CredentialFile(pathlib.Path(path)), token, time.time)
async def main():
    await session.renew(await session.token())
trio.run(main)
"""


@pytest.mark.parametrize(
    "step", [pytest.param(n, marks=() if n in (3, 7) else pytest.mark.slow) for n in range(1, 9)]
)
async def test_kill_9_at_any_step_of_activation_and_rotation_needs_no_new_token(unpaired, step):
    sim = unpaired.sim
    arguments = [sim.url, str(sim.credential_path), sim.env["ATALK_AGENT_TOKEN"], str(step)]
    assert subprocess.run([sys.executable, "-c", CRASH, *arguments], check=False).returncode == -9
    async with unpaired.connected():
        assert (await unpaired.hear("still me")).text == "still me"
    assert "refresh_request_id" not in stored(unpaired)


async def test_an_activation_that_the_sdk_began_is_finished(unpaired):
    sim = unpaired.sim
    sim.fault("/activate", "lose")
    token, path = sim.env["ATALK_AGENT_TOKEN"], str(sim.credential_path)
    with (
        pytest.raises(Exception, match="peer closed"),
        SdkParty(sim, "Hermes", token=token, credential_path=path),
    ):
        pass
    async with unpaired.connected():
        await unpaired.hear()
    assert stored(unpaired)["keys"]["signing_public_key"] == sim.directory[sim.bot]["signingPublicKey"]


async def test_a_token_is_rotated_before_it_expires_even_if_the_answer_is_lost(rig, monkeypatch):
    monkeypatch.setattr(session, "ROTATION_PAUSE", 0)
    rig.sim.token_lifetime = 200
    rig.sim.credential_file("Hermes")
    before, rig.sim.token_lifetime = stored(rig), 3600
    rig.sim.fault(REFRESH, "lose")
    async with rig.connected():
        await rig.hear()
    after = stored(rig)
    assert rig.count(REFRESH) == 2
    assert after["access_token"] == after["session_token"] != before["session_token"]
    assert (after["keys"], after["peer"]) == (before["keys"], before["peer"])


async def test_many_refused_requests_cause_one_rotation(rig):
    async with rig.connected():
        rig.sim.expire_tokens(rig.bot)
        async with trio.open_nursery() as nursery:
            for _ in range(10):
                nursery.start_soon(rig.tool, "list")
        assert len((await rig.tool("list"))["tasks"]) == 2
    assert rig.count(REFRESH) == 1


@pytest.mark.parametrize("code", [4001, 1008])
async def test_a_socket_closed_for_its_session_is_reopened_with_a_new_token(rig, code):
    async with rig.connected():
        rig.sim.close_sockets(rig.bot, code)
        await until(lambda: rig.link.ups == 2)
        await rig.hear_from(rig.ben)
    assert rig.count(REFRESH) == 1


async def test_revocation_stops_it_and_a_new_token_pairs_the_same_keys(rig):
    async def be_revoked():
        async with rig.connected():
            rig.sim.revoke_session(rig.bot)
            await trio.sleep(30)

    keys = stored(rig)["keys"]
    with pytest.RaisesGroup(pytest.RaisesExc(NeedsOperator, match="ATALK_AGENT_TOKEN"), allow_unwrapped=True):
        await be_revoked()
    rig.sim.say(rig.chat, rig.ada, "while revoked", mention=True)
    async with rig.connected(env=rig.sim.env | {"ATALK_AGENT_TOKEN": rig.sim.activation_token(rig.bot)}):
        await rig.link.event(Message, text="while revoked")
    assert stored(rig)["keys"] == keys


async def test_one_process_per_credential_but_doctor_may_look(rig):
    async with rig.connected():
        second = rig.build()
        with pytest.raises(NeedsOperator, match="another process"):
            await second.run()
        [finding] = await second.check()
        await second.aclose()
    assert (finding.level, finding.what) == ("ok", "Paired as @hermes, with 1 supervisor(s).")


async def test_doctor_names_what_is_wrong_and_spends_no_token(rig, unpaired):
    async def findings(of):
        found = await (connector := of.build()).check()
        await connector.aclose()
        return [(finding.level, f"{finding.what} {finding.fix}") for finding in found]

    assert "not paired" in (await findings(unpaired))[0][1]
    assert not unpaired.sim.requests
    rig.sim.credential_path.chmod(0o644)
    rig.sim.revoke_session(rig.bot)
    (_, mode), (level, revoked) = await findings(rig)
    assert "chmod 600" in mode
    assert (level, "ATALK_AGENT_TOKEN" in revoked, rig.count(REFRESH)) == ("error", True, 0)


@pytest.mark.parametrize("content", ["", "{", "[]", '{"session_token": "SECRET", "peer": {}, "keys": {}}'])
def test_a_damaged_credential_file_is_named_and_left_alone(rig, content):
    rig.sim.credential_path.write_text(content)
    with pytest.raises(NeedsOperator, match=r"hermes\.json is damaged") as error:
        rig.build()
    assert "SECRET" not in str(error.value)
    assert rig.sim.credential_path.read_text() == content


def test_it_refuses_to_run_beside_the_old_plugin(rig):
    with pytest.raises(NeedsOperator, match="atalk-platform"):
        rig.build(plugins=frozenset({"troupe", "atalk-platform"}))


def test_settings_keep_their_names_and_their_order(tmp_path):
    default = Settings.read(Setup({"HOME": str(tmp_path)}, hermes_home=tmp_path / "elsewhere"))
    assert default.credential_path == tmp_path / ".hermes/atalk/agent-credentials.json"
    env = {
        "HOME": str(tmp_path),
        "ATALK_AGENT_TOKEN": " env ",
        "ATALK_CREDENTIAL_PATH": "/env",
        "ATALK_BASE_URL": "env",
    }
    both = Settings.read(
        Setup(env, extra={"token": "extra", "credential_path": "~/extra", "base_url": "extra"})
    )
    assert (both.activation_token, both.credential_path, both.base_url) == (
        "env",
        tmp_path / "extra",
        "extra",
    )


def test_the_default_credential_file_switches_on_its_own_home_and_no_other_unasked(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    homes = [tmp_path / name for name in (".hermes", "data", ".hermes/profiles/work")]
    assert not any(claims({}, {}.get, home) for home in homes)
    path = Settings.read(Setup({})).credential_path
    path.parent.mkdir(parents=True)
    path.touch()
    for env, expected in (({}, [True, False, False]), ({"ATALK_BASE_URL": "url"}, [True, True, False])):
        assert ["atalk" in claims({}, env.get, home) for home in homes] == expected


async def test_the_state_that_the_sdk_wrote_is_imported_once(rig, monkeypatch):
    # Stock, the SDK cannot verify a commitment as aTalk's apps sign it.
    monkeypatch.setattr("atalk.workrooms.verify_signed", lambda *_: True)
    sim, task = rig.sim, rig.task
    rig.grant(volumeLimits={"maxMessages": 2})
    sim.say(rig.chat, rig.ada, "old instruction", mention=True)
    with SdkParty(sim, "Hermes") as old:
        answered = sim.say(sim.dm(rig.ben), rig.ben, "old message")
        await until(lambda: answered in sim.acked and sim.copies)
        old.run(old.agent.workrooms.poll(task.id, lambda event: None))
        payload = {"version": 1, "kind": "message", "threadId": task.thread, "body": "one", "mentions": []}
        request = {"workroomId": task.id, "threadId": task.thread, "operationId": task.id, "payload": payload}
        assert old.run(old.agent.workrooms.publish_mandated(request))["status"] == "executed"
    sidecar = sim.credential_path.with_suffix(".json.runtime.json")
    state = json.loads(sidecar.read_text())
    unsent = rig.actors["Hermes"].seal_direct("never sent", rig.actors["Chen"].peer, task.id)
    unread = rig.actors["Chen"].seal_direct("never read", rig.actors["Hermes"].peer, task.id)
    sim.envelopes[unread["message_id"]], sim.states[unread["message_id"]] = unread, "DELIVERED"
    sidecar.write_text(json.dumps(state | {"outbox": [unsent], "inbox": [unread]}))
    (stale := rig.home / "stale.png").touch()
    os.utime(stale, (0, 0))
    (fresh := rig.home / "fresh.png").touch()

    async with rig.connected(extra={"media_directory": str(rig.home)}) as connector:
        sim.redeliver(answered)
        relayed = await rig.hear_from(rig.ada, "tell him", chat=sim.dm(rig.ben))
        asked = await rig.hear("new instruction")
        assert isinstance(await connector.send(reply(asked, "two")), Sent)
        await until(lambda: rig.posts("never sent") and not stale.exists())
    async with rig.connected(extra={"media_directory": str(rig.home)}) as connector:
        assert await connector.send(reply(asked, "three")) == Refused("VOLUME_LIMIT_EXCEEDED (messages)")
    assert [message.text for message in rig.link.of(Message)] == ["never read", "tell him", "new instruction"]
    assert "goes to @ben" in relayed.briefing
    assert fresh.exists()
