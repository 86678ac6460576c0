import json
import socket
import time

import httpx
import pytest
import trio
from hermes_troupe.platforms.feishu import envelopes, webhook
from hermes_troupe.platforms.port import Deleted, Message, Outage
from hermes_troupe.platforms.simulators.feishu import ENCRYPT_KEY, VERIFICATION_TOKEN, FeishuSimulator
from hermes_troupe.platforms.simulators.feishu_wire import webhook_request
from support.conformance import Rig
from support.journeys import Room
from support.link import until
from support.stage import Stage


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def rig(tmp_path):
    with FeishuSimulator(webhook_port=free_port()) as sim:
        yield Rig(sim, tmp_path)


def recall(rig, token=VERIFICATION_TOKEN):
    envelope = rig.sim.envelope("im.message.recalled_v1", {"chat_id": rig.chat, "message_id": "om_1"})
    envelope["header"]["token"] = token
    return json.dumps(envelope).encode()


async def post(rig, body, headers):
    url = f"http://127.0.0.1:{rig.sim.env['FEISHU_WEBHOOK_PORT']}/feishu/webhook"
    async with httpx.AsyncClient(trust_env=False) as client:
        return await client.post(url, content=body, headers=headers)


def test_the_cipher_matches_a_vector_that_lark_oapi_opens():
    sealed = "AAECAwQFBgcICQoLDA0ODxaMM2IYTYVVlgw33ff4B+zeenojK4b6sQ1Ip2RRNFhvwHsTSulClhhq09A/nrheFg=="
    assert envelopes.decrypt(sealed, "k1") == b'{"challenge":"c1","type":"url_verification"}'


async def test_the_unsigned_challenge_is_answered(rig):
    challenge = {"type": "url_verification", "challenge": 'c"1', "token": VERIFICATION_TOKEN}
    body, _ = webhook_request(json.dumps(challenge).encode(), ENCRYPT_KEY, time.time())
    async with rig.connected():
        assert (await post(rig, body, {})).json() == {"challenge": 'c"1'}


async def test_the_200_waits_for_the_commit_and_a_full_disk_loses_nothing(rig):
    async with rig.connected():
        await rig.hear()
        rig.link.hold()
        said = rig.sim.say(rig.chat, rig.ada, "keep me")
        await until(lambda: rig.link.submitted[-1].id == said)
        rig.link.full = True
        rig.link.release()
        await trio.sleep(0.2)
        assert said not in rig.sim.acked
        rig.link.full = False
        await rig.link.event(Message, id=said)
        await until(lambda: said in rig.sim.acked)


async def test_what_cannot_be_trusted_is_refused_alike_and_explained_in_status(rig):
    now = time.time()
    body, headers = webhook_request(recall(rig), ENCRYPT_KEY, now)
    requests = [
        ((recall(rig), {}), "not encrypted"),
        ((b"\xff[", {}), "malformed"),
        ((body, {}), "signature"),
        ((body, headers | {"X-Lark-Request-Nonce": "other"}), "signature"),
        (webhook_request(recall(rig), "another key", now), "FEISHU_ENCRYPT_KEY"),
        (webhook_request(recall(rig, "another token"), ENCRYPT_KEY, now), "FEISHU_VERIFICATION_TOKEN"),
        (webhook_request(recall(rig), ENCRYPT_KEY, now - envelopes.REPLAY_SECONDS - 5), "clock"),
    ]
    async with rig.connected():
        for request, reason in requests:
            response = await post(rig, *request)
            assert (response.status_code, response.content) == (401, b"")
            assert reason in rig.link.warnings["feishu_webhook"]
        assert (await post(rig, bytes(webhook.MAX_BODY_BYTES + 1), {})).status_code == 413
        assert not rig.link.events
        assert (await post(rig, body, headers)).status_code == 200
    assert (rig.link.events, rig.link.warnings) == ([Deleted(rig.chat, "om_1")], {})


@pytest.mark.parametrize(("token", "status"), [(VERIFICATION_TOKEN, 200), ("wrong", 401), (None, 401)])
async def test_without_a_key_the_token_decides(rig, token, status):
    async with rig.connected(env=rig.sim.env | {"FEISHU_ENCRYPT_KEY": ""}):
        assert (await post(rig, recall(rig, token), {})).status_code == status
    assert bool(rig.link.events) == (status == 200)


async def test_a_port_in_use_is_named(rig):
    connector = rig.build()
    with (
        socket.create_server(("127.0.0.1", int(rig.sim.env["FEISHU_WEBHOOK_PORT"]))),
        pytest.raises(Outage, match="FEISHU_WEBHOOK_PORT"),
    ):
        await connector.run()
    await connector.aclose()


@pytest.mark.slow
@pytest.mark.gateway
def test_a_gateway_answers_by_webhook_before_and_after_a_restart():
    with Stage(FeishuSimulator(webhook_port=free_port())) as stage:
        room = Room(stage, stage.chat)
        room.settle()
        stage.gateway.stop()
        missed = room.ask(room.ben)
        stage.start()
        room.settle()
        assert len(room.answers(missed)) == len(missed.requests) == 1
