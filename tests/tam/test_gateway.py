"""TAM on a real Hermes: in a gateway's enabled chats, and as the provider for everything else."""

import json
import re
import threading

import pytest
from hermes_troupe.platforms.simulators.model import Call
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support import tam as tams
from support.journeys import Room
from support.other_chats import is_hermes_019, schedule
from support.stage import PATIENCE, Stage, tool_call
from support.tam import chat_in_cli, hermes

pytestmark = pytest.mark.gateway
PADDING = "It was agreed at the planning meeting, and everybody concerned has been told about it."


@pytest.fixture(scope="module", params=tams.KINDS)
def stage(request, tmp_path_factory):
    """Chats 0 to 3 use TAM, and hold so few memories themselves that older ones can only come from it."""
    sim = SlackSimulator()
    chats = {chat: {"memory": "tam", "tier1_max_count": 1} for chat in sim.chats[:4]}
    block = {"enabled_chats": sim.chats[:5], "chats": chats}
    with tams.running(request.param, tmp_path_factory.mktemp("tam")) as tam:
        credentials = tam.credentials | {"SLACK_ALLOWED_USERS": sim.people["Chen"]}
        options = {"block": block, "credentials": credentials, "config": {"memory": {"provider": "tam"}}}
        with Stage(sim, start=False, **options) as stage:
            stage.tam = tam
            tam.configure(stage.gateway.home)
            stage.start()
            yield stage


def tell(room, fact, person=None):
    room.answer(room.ask(person or room.ada, f"{fact}. {PADDING}"))
    room.stage.eventually(lambda: room.stage.tam.records(fact), 150)


def search(room, query, person=None):
    """Have the model call tam_recall, and return the result."""

    def reply(request):
        return "" if request.tool_results else tool_call(request, "tam_recall", query=query)

    room.answer(question := room.ask(person or room.ben, "look", reply=reply))
    # Not the last request, which may be one to merge the chat's memories.
    return [result for request in question.requests for result in request.tool_results][-1]


@pytest.mark.lengthy
def test_a_kill_in_mid_turn_loses_no_memory_and_saves_the_turn_once(stage):
    room, killed = Room(stage, stage.sim.chats[0]), threading.Event()
    tell(room, "The pelican launch is on CANARY-FRIDAY")
    cut_short = room.ask(
        room.ben, f"The heron audit is in May. {PADDING}", reply=lambda _: str(killed.wait(PATIENCE))
    )
    room.request(cut_short)
    stage.gateway.kill()
    killed.set()
    assert not stage.tam.records("heron")
    stage.start()
    room.answer(cut_short)
    assert len(stage.eventually(lambda: stage.tam.records("heron"), 150)) == 1

    def recalled():
        thread = room.say(room.ben, "A new topic, and so a new session.")
        room.answer(question := room.ask(room.chen, "when is the pelican launch?", thread=thread))
        return question.requests[0].user_text.partition("## From shared memory")[2].partition("\n## ")[0]

    # Until the chat has merged its own copy away, that one is given instead.
    stage.eventually(lambda: "CANARY-FRIDAY" in recalled())


def test_nothing_crosses_between_chats_and_a_clear_ends_it(stage):
    first = Room(stage, stage.sim.chats[1])
    tell(first, "The walrus budget is CANARY-ONE")
    second = Room(stage, stage.sim.chats[2])
    tell(second, "The walrus budget is CANARY-TWO")
    found = search(second, "walrus budget")
    assert ("CANARY-ONE" in found, "CANARY-TWO" in found) == (False, True)

    second.say(second.ada, "/tag admin clear", mention=True)
    stage.post("stay in its logs")
    assert "CANARY" not in search(second, "walrus budget")
    assert ["CANARY-ONE" in text for _, text in stage.tam.records("walrus")] == [True]


def test_the_provider_and_the_enabled_chats_see_nothing_of_each_other(stage):
    tell(Room(stage, stage.sim.chats[3]), "The otter contract is CANARY-SEALED")
    outside = Room(stage, stage.sim.chats[-1])
    tell(outside, "The otter contract is CANARY-OPEN", outside.chen)
    found = search(outside, "otter contract", outside.chen)
    assert ("CANARY-SEALED" in found, "CANARY-OPEN" in found) == (False, True)

    local = Room(stage, stage.sim.chats[4])
    local.answer(question := local.ask(local.ada, f"The otter contract is CANARY-LOCAL. {PADDING}"))
    assert "CANARY-OPEN" not in question.requests[0].text
    assert "tam_recall" not in question.requests[0].tool_names

    in_cli = chat_in_cli(stage, "What is the otter contract?")
    assert ("CANARY-SEALED" in in_cli.text, "CANARY-OPEN" in in_cli.text) == (False, True)
    assert [project for project, _ in stage.tam.records("CANARY-OPEN")] == ["hermes"]
    assert [project == "hermes" for project, _ in stage.tam.records("CANARY-SEALED")] == [False]
    assert not stage.tam.records("CANARY-LOCAL")


def test_the_chats_records_do_not_crowd_out_the_providers_own(stage):
    if not stage.tam.sim:
        pytest.skip("it writes into the simulator's store")
    outside = Room(stage, stage.sim.chats[-1])
    tell(outside, "The egret window is CANARY-EGRET", outside.chen)
    records = stage.tam.sim.records
    sealed = records[-1] | {"project": "troupe-chat-busy", "content": "the egret deploy window"}
    records += [sealed | {"id": len(records) + n} for n in range(1, 61)]
    assert "CANARY-EGRET" in search(outside, "egret deploy window", outside.chen)


def test_a_cron_job_that_reports_to_an_enabled_chat_neither_recalls_nor_saves(stage):
    if is_hermes_019(stage):
        pytest.skip("it gives a cron run no provider")
    outside = Room(stage, stage.sim.chats[-1])
    tell(outside, "Write the digest about CANARY-OPERATOR", outside.chen)
    job = schedule(stage, f"The gannet digest. {PADDING}", f"slack:{stage.sim.chats[4]}")["jobs"][-1]
    assert hermes(stage, "cron", "run", job["id"]).returncode == 0
    assert "CANARY-OPERATOR" not in stage.request("Write the digest.").text
    assert not stage.tam.records("gannet")


@pytest.mark.lengthy
def test_the_cli_needs_no_gateway_and_its_saves_wait_for_a_tam_that_is_missing(stage):
    def remember(request):
        if request.tool_results:
            return "Done."
        return [
            Call("memory", {"action": "add", "target": "user", "content": "Ada keeps a lynx"}),
            Call("tam_recall", {"query": "lynx"}),
        ]

    stage.gateway.stop()
    stage.tam.configure(stage.gateway.home, mode="local", command="no-such-tam")
    chat_in_cli(stage, f"The ibis release is ready. {PADDING}", remember)
    assert "no-such-tam is not a program" in str(stage.requests("ibis")[-1].tool_results)
    assert not stage.tam.records("ibis")

    stage.tam.configure(stage.gateway.home)
    stage.model.script = lambda request: "Understood."
    assert hermes(stage, "-z", "thanks!").returncode == 0  # This way out skips Python's exit handlers.
    [(_, turn)] = stage.tam.records("ibis")
    assert turn == f"User: The ibis release is ready. {PADDING}\nAssistant: Done."
    assert stage.tam.records("lynx") == [("hermes", "Ada keeps a lynx")]
    assert not stage.tam.records("thanks")
    assert not list(stage.gateway.home.glob("tam-queue/*"))


def test_setup_connects_before_it_saves_and_status_shows_the_settings(stage):
    home, tam = stage.gateway.home, stage.tam
    (home / ".env").write_text("")
    stage.gateway.configure({"memory": {"provider": ""}})
    (home / "tam.json").write_text(
        before := json.dumps({"env": tam.settings.get("env", {}), "recall_limit": 3})
    )
    failed = hermes(stage, "memory", "setup", "tam", input="local\nno-such-tam\n\n\n")
    assert (failed.returncode, "no-such-tam" in failed.stderr) == (1, True)
    assert (home / "tam.json").read_text() == before

    token = tam.credentials.get("TAM_API_TOKEN")
    where = (
        ["remote", tam.settings["url"]]
        if token
        else ["", tam.settings["command"], tam.settings["memory_dir"]]
    )
    done = hermes(stage, "memory", "setup", "tam", input="\n".join([*where, "notes", token or "", ""]))
    assert re.search(r"Connected to \S+ 14", done.stdout), done.stdout + done.stderr
    status = hermes(stage, "memory", "status").stdout
    assert all(line in status for line in ("Provider:  tam", "project: notes", "recall_limit: 3"))
    if token:
        assert token in (home / ".env").read_text()
        assert token not in status + (home / "tam.json").read_text() + (home / "config.yaml").read_text()
