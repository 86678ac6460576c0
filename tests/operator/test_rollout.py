"""docs/rollout.md, step by step on a real gateway, with what an operator would look for after each."""

import csv
import json
import re
import shlex
import socket
from pathlib import Path

import httpx
import pytest
from hermes_troupe.platforms.simulators.model import Fail
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from ruamel.yaml import YAML
from support.stage import Stage

pytestmark = [pytest.mark.gateway, pytest.mark.lengthy]
DOCS = Path(__file__).parents[2] / "docs"
STEPS = re.split(r"^## .*", (DOCS / "rollout.md").read_text(), flags=re.M)[1:]
PILOT, OTHER, THIRD = "C0PILOT", "C0OTHER", "C0THIRD"


def set_keys(gateway, keys):
    gateway.config = YAML(typ="safe").load(gateway.home / "config.yaml")
    gateway.configure({"platforms": {"slack": {"extra": {"troupe": keys}}}})


def follow(stage, step):
    """Returns what each `troupe` command printed."""
    printed, gateway = [], stage.gateway
    for language, text in re.findall(r"```(\w+)\n(.*?)```", step, re.S):
        if language == "yaml":
            set_keys(gateway, YAML(typ="safe").load(text))
            continue
        for program, *words in (shlex.split(line, comments=True) for line in text.splitlines()):
            if program == "hermes":
                {"run": stage.start, "stop": gateway.stop}[words[1]]()
            else:
                done = gateway.troupe(*words)
                assert done.returncode == 0, (words, done.stdout, done.stderr)
                printed.append(done.stdout)
    return printed


def ask(stage, chat, word):
    stage.sim.say(chat, "U0BEN", word, mention=True)
    stage.post(f"Re {word}")
    return stage.request(word)


def script(request):
    word = re.findall(r"Q[A-Z]+\b", request.user_text)[-1]
    return Fail(401) if word == "QFAIL" else f"Re {word}"


def test_the_rollout():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    sim = SlackSimulator()
    sim.chats = (PILOT, OTHER, THIRD)
    sim.user_groups["sre"] = ["U0BEN"]
    overrides = {OTHER: {"model": "by-hermes", "system_prompt": "OVERRIDDEN"}}
    own = {"channel_overrides": overrides, "extra": {"channel_prompts": {PILOT: "BY HERMES"}}}
    env = {"TROUPE_METRICS_PORT": str(port)}
    with Stage(
        sim,
        script,
        block={"enabled_chats": [], "admins": []},
        config={"platforms": {"slack": own}},
        env=env,
        start=False,
    ) as stage:
        gateway = stage.gateway
        assert gateway.troupe("status", "--check").returncode == 1
        paired = gateway.home / "platforms/pairing/slack-approved.json"
        paired.parent.mkdir(parents=True)
        paired.write_text(json.dumps({"U0CHEN": {"user_name": "Chen"}}))
        _, doctor, status = follow(stage, STEPS[0])
        assert ("Chen (U0CHEN) is paired" in doctor, "Chen (U0CHEN), paired" in status) == (True, True)
        assert "BY HERMES" in ask(stage, PILOT, "QFIRST").system
        assert "pairing" not in ask(stage, sim.dm("U0BEN"), "QDIRECT").text
        pid = gateway.process.pid

        assert "people" in follow(stage, STEPS[1])[1]
        request = ask(stage, PILOT, "QSECOND")
        assert "BY HERMES\n\nAnswer in three sentences" in request.system
        assert "web_extract" not in request.tool_names

        _, metrics, usage = follow(stage, STEPS[2])
        assert [(row["group"], row["turns"], row["usd"]) for row in csv.DictReader(usage.splitlines())] == [
            ("sre", "3", "0.00135")
        ]
        assert (
            'troupe_turns_total{outcome="done",platform="slack"} 3.0'
            in httpx.get(f"http://127.0.0.1:{port}/metrics").text
        )
        assert all(
            name in metrics for name in re.findall(r"troupe_\w+", (DOCS / "monitoring.md").read_text())
        )
        request = ask(stage, OTHER, "QTHIRD")
        assert (request.body["model"], "OVERRIDDEN" in request.system) == ("by-hermes", True)

        set_keys(
            gateway, {"chats": {OTHER: {"model": "by-troupe"}}, "mandate": {"approvers": ["@sr", "U0NOBODY"]}}
        )
        stage.eventually(lambda: "@sr stands for nobody" in gateway.troupe("status").stdout)
        request = ask(stage, OTHER, "QFOURTH")
        assert (request.body["model"], "OVERRIDDEN" in request.system) == ("by-troupe", True)
        assert ask(stage, THIRD, "QFIFTH").body["model"] == "scripted"

        for chat in (PILOT, OTHER, THIRD):
            sim.say(chat, "U0BEN", "QFAIL", mention=True)
        assert stage.post("HTTP 401").chat == sim.dm("U0ADA")
        doctor = gateway.troupe("doctor")
        assert doctor.returncode == 1
        assert all(
            word in doctor.stdout for word in ("HTTP 401", "Did you mean @sre?", "U0NOBODY", "mcp_jira_*")
        )
        set_keys(gateway, {"modle": "x"})
        refusal = gateway.troupe("reload")
        assert (refusal.returncode, "modle is not a setting" in refusal.stderr) == (1, True)
        path = gateway.home / "config.yaml"
        path.write_text(re.sub(r" +modle: x\n", "", path.read_text()))
        assert gateway.process.pid == pid

        by_person, audit, erased, *_ = follow(stage, STEPS[3])
        assert ("Ben (U0BEN)" in by_person, "turn" in audit, "Erased: messages 9" in erased) == (True,) * 3
        stage.start()
        assert "QFIRST" not in ask(stage, PILOT, "QLAST").text
