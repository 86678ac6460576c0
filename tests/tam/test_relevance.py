"""What is recalled with TAM's default embedding model, through a real Hermes."""

import tomllib
from pathlib import Path

import pytest
from hermes_troupe.platforms.simulators.model import Call
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support import tam as tams
from support.journeys import Room
from support.stage import Stage, tool_call
from support.tam import chat_in_cli

pytestmark = [pytest.mark.tam, pytest.mark.gateway]
SET = tomllib.loads(Path(__file__).with_name("relevance.toml").read_text())


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    options = {"block": {"memory": "tam"}, "config": {"memory": {"provider": "tam"}}, "start": False}
    with (
        tams.running("embedding", tmp_path_factory.mktemp("tam")) as tam,
        Stage(SlackSimulator(), **options) as stage,
    ):
        stage.tam = tam
        tam.configure(stage.gateway.home)
        yield stage


def test_related_questions_find_their_memory_and_unrelated_ones_next_to_nothing(stage):
    def call(tool, **arguments):
        question = room.ask(
            room.ben, "hi", reply=lambda r: "ok" if r.tool_results else tool_call(r, tool, **arguments)
        )
        room.answer(question)
        return question.requests[-1].tool_results[-1]

    def recalled(query):
        found = call("tam_recall", query=query, limit=6)
        return [turn for turn in SET["turns"] if turn["answer"][:20] in found]

    stage.start()
    room = Room(stage, stage.chat)
    for turn in SET["turns"]:
        room.answer(room.ask(room.ada, turn["question"], reply=lambda _, turn=turn: turn["answer"]))
    stage.eventually(lambda: len(stage.tam.records()) == len(SET["turns"]), 150)
    found = [turn in recalled(query) for turn in SET["turns"] for query in turn["asked_as"]]
    noise = [len(recalled(query)) for query in SET["unrelated"]]
    print(f"found {sum(found)} of {len(found)}; memories for unrelated questions: {noise}")
    assert sum(found) >= 0.8 * len(found)
    assert sum(noise) <= len(noise) / 2

    assert "type must be" in call("tam_save", content="Tabs win", type="opinion")
    call("tam_save", content="We indent with tabs", type="convention")
    stage.eventually(lambda: stage.tam.types("We indent") == ["convention"], 150)
    stage.gateway.stop()


def test_a_cli_sessions_first_turn_recalls_though_tam_starts_slowly(stage):
    save = Call("tam_save", {"content": "The staging host is called pelican-7", "type": "decision"})
    chat_in_cli(stage, "keep that", lambda request: "Done." if request.tool_results else save)
    assert stage.tam.types("pelican-7") == ["decision"]
    stage.tam.configure(stage.gateway.home, recall_timeout=2)
    chat_in_cli(stage, "What is our staging server's name?", lambda request: "Done.")
    assert "pelican-7" in stage.requests("staging server")[0].text
