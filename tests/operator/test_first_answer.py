"""From a Hermes home that knows only its model, through setup and doctor, to an answer."""

import json
import re

import pytest
from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from hermes_troupe.platforms.simulators.model import ScriptedModel
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.runtime.admin.throwaway import Gateway
from support.stage import HERMES, eventually

pytestmark = pytest.mark.gateway


def doctor(gateway):
    done = gateway.troupe("doctor", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("simulator", [SlackSimulator, FeishuSimulator])
def test_setup_doctor_and_a_first_answer(simulator):
    with (
        simulator() as sim,
        ScriptedModel(lambda request: "Hello, Ben.") as model,
        Gateway(model.base_url, config={"plugins": {"enabled": []}}, hermes=HERMES) as gateway,
    ):
        assert "troupe" not in (gateway.home / "config.yaml").read_text()
        assert gateway.troupe("doctor").returncode == 1

        (gateway.home / ".env").write_text("".join(f"{name}={value}\n" for name, value in sim.env.items()))
        flags = ("--base-url", sim.settings["base_url"], "--chat", sim.chats[1], "--admin", "Ada")
        done = gateway.troupe("setup", sim.platform, *flags, "--dms", "everyone")
        assert done.returncode == 0, done.stdout + done.stderr

        findings = doctor(gateway)
        assert [each["what"] for each in findings if each["level"] != "ok"] == [
            "No gateway is running troupe in this profile"
        ]
        assert any("private parts" in each["what"] for each in findings)

        gateway.start()
        eventually(lambda: sim.connections, explain=gateway.logs)
        sim.say(sim.chats[1], sim.people["Ben"], "hello", mention=True)
        eventually(lambda: [post for post in sim.posted if "Hello, Ben." in post.text], explain=gateway.logs)
        assert [each for each in doctor(gateway) if each["level"] != "ok"] == []
        assert sim.connections == 1

        config = gateway.home / "config.yaml"
        tools = r"\1mandate: {tools: [web_serch]}\n\g<0>"
        config.write_text(re.sub(r"^( +)admins:", tools, config.read_text(), flags=re.M))
        assert [each["fix"] for each in doctor(gateway) if "no tool" in each["what"]] == [
            "Did you mean web_search?"
        ]
