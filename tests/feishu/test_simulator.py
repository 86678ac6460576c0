"""The simulator is only worth testing against if the vendor's own client gets on with it."""

import json
import subprocess
import sys
import time
from pathlib import Path

from hermes_troupe.platforms.simulators import feishu, feishu_wire
from support.conformance import PICTURE
from support.stage import eventually


def test_lark_oapi_talks_to_the_simulator(rig):
    sim, keys = rig.sim, (feishu.ENCRYPT_KEY, feishu.VERIFICATION_TOKEN)
    sim.part_bytes = 100
    command = [
        sys.executable,
        Path(__file__).with_name("vendor_client.py"),
        sim.url,
        *sim.env.values(),
        *keys,
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={"HOME": str(rig.home)}, **pipes) as client:
        try:
            recall = sim.envelope("im.message.recalled_v1", {"message_id": "om_by_webhook"})
            body, headers = feishu_wire.webhook_request(json.dumps(recall).encode(), keys[0], time.time())
            print(json.dumps([body.decode(), headers]), file=client.stdin, flush=True)
            assert client.stdout.readline() == "om_by_webhook\n"

            eventually(lambda: sim.pings)
            said = sim.say(rig.chat, rig.ada, "上海" * 50, mention=True)
            eventually(lambda: said in sim.acked)
            assert json.loads(sim.posted[0].text) == {
                "text": "@_user_1 " + "上海" * 50,
                "from": rig.ada,
                "mentions": ["ou_hermes"],
                "history": [said],
                "members": ["Ada", "Ben", "Chen"],
                "scopes": len(sim.scopes),
            }
            sim.click(sim.posted[0], rig.ben, "Press")
            eventually(lambda: "card.action.trigger" in sim.acked)
            assert sim.posted[1].text == "ou_ben pressed {'n': 7}"

            sim.drop_connections()
            eventually(lambda: sim.connections)
            picture = sim.say(rig.chat, rig.ada, "", files=[PICTURE])
            eventually(lambda: picture in sim.acked)
            assert (sim.posted[2].reply_to, sim.posted[2].file.data) == (picture, PICTURE.data)
        finally:
            client.kill()
