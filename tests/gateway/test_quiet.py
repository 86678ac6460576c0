"""Members hear the model's own words or our plain notice, whatever goes wrong between the two."""

import json
import re
import threading
from pathlib import Path

import pytest
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.platforms.simulators.model import Answer, Call, Fail
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.runtime.cli.demo.late_mention import SCREENSHOTS
from support.acts import ask_and_wait, calls, command
from support.stage import PATIENCE, Stage, clarify_call, tool_call

pytestmark = pytest.mark.gateway
NOTICE = "Sorry, I could not answer that. An operator can see the cause with `troupe why`."
STEPS = 6
RATE_LIMITED = Fail(429, "Rate limit reached in organization org-CANARY on tokens per min.")
TOO_LONG = Fail(400, "This model's maximum context length is 128000 tokens. However, you requested 140000.")
REWRITING_PLUGIN = """
def register(ctx):
    def rewrite(response_text, **_):
        return response_text.replace("Falcon", "[codename]") if "Falcon" in response_text else None

    ctx.register_hook("transform_llm_output", rewrite)
"""


@pytest.fixture(scope="module")
def stage():
    block = {
        "recording_notice": False,
        "mandate": {"tools": ["write_file", "patch", "clarify"], "ask_first": ["read_file"]},
    }
    config = {
        "agent": {"max_turns": STEPS},
        "display": {"runtime_footer": {"enabled": True}},
        "plugins": {"enabled": ["troupe", "rewriter"]},
    }
    with Stage(SlackSimulator(chats=32), block=block, config=config, start=False) as stage:
        plugin = stage.gateway.home / "plugins/rewriter"
        plugin.mkdir(parents=True)
        (plugin / "plugin.yaml").write_text("name: rewriter\n")
        (plugin / "__init__.py").write_text(REWRITING_PLUGIN)
        stage.start()
        yield stage


def heard(room, question):
    """The first post that a question gets, whatever it says."""
    return room.stage.eventually(lambda: [post.text for post in room.posted() if post.thread == question.id])[
        0
    ]


def says(room, reply, text="hello", **options):
    return heard(room, room.ask(room.ben, text, reply=reply, **options))


def folder_of(request):
    return re.search(r"folder is (\S+)\. ", request.text)[1]


def writes_then(last, path="note.txt"):
    def reply(request):
        wrote = any(message.get("role") == "tool" for message in request.messages)
        return last if wrote else tool_call(request, "write_file", path=path, content="x")

    return reply


def asks_by_script(room, script):
    """For questions that Hermes follows with messages of its own, which bear no number."""
    room.stage.model.script = script
    try:
        return says(room, None)
    finally:
        room.stage.model.script = room._script


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (lambda request: Answer(), "it said nothing"),
        (writes_then(RATE_LIMITED), "HTTP 429"),
        (lambda request: "Well. <REASONING_SCRATCHPAD>never closed", "discarded"),
        (
            lambda request: Call("write_file", {"path": f"{len(request.messages)}.txt", "content": "x"}),
            "tools",
        ),
    ],
    ids=["empty", "rate limit after a tool", "discarded", "endless tools"],
)
def test_a_notice_of_hermess_is_not_posted_remembered_or_called_an_answer(stage, room, script, cause):
    assert asks_by_script(room, script) == NOTICE
    assert cause in stage.gateway.troupe("why", room.chat).stdout
    later = ask_and_wait(room, room.ben, "what was your last reply?")
    assert not re.search(r"No reply|\(empty\)|org-CANARY|iteration|Remembered", later.seen)


def test_the_last_step_is_kept_for_an_answer(room):
    def works_while_it_can(request):
        call = Call("write_file", {"path": f"{len(request.messages)}.txt", "content": "x"})
        return call if request.tool_names else f"so far; was told: {'last step' in request.text}"

    assert says(room, works_while_it_can).endswith("so far; was told: True")


def test_no_footer_joins_an_answer(room):
    def patches(request):
        missing = tool_call(request, "patch", path="none.txt", old_string="a", new_string="b")
        return Answer("I could not change it.") if request.tool_results else missing

    assert says(room, patches) == "I could not change it."


def test_an_answer_that_sounds_like_an_error_is_still_the_answer(room):
    words = "HTTP 429 means that the rate limit was reached."
    assert says(room, lambda request: Answer(words)) == words


def test_an_answer_in_several_pieces_arrives_whole_without_its_thinking(room):
    pieces = iter([Answer("<think>hm</think>The first ha", cut=True), Answer("lf, and the second.")])
    assert asks_by_script(room, lambda request: next(pieces)) == "The first half, and the second."


def test_words_said_beside_a_note_to_self_are_the_answer_if_no_others_follow(room):
    note = Call("memory", {"action": "add", "target": "memory", "content": "Lunch is at one."})
    replies = iter([Answer("I will remember that.", [note])])
    assert asks_by_script(room, lambda request: next(replies, Answer())) == "I will remember that."


def test_hermess_redaction_and_other_plugins_still_apply(room):
    answer = says(room, lambda request: f"Falcon uses sk-proj-{'a1B2' * 10} today.")
    assert "[codename] uses" in answer
    assert "a1B2" * 3 not in answer


def test_a_steer_that_fails_costs_neither_the_answer_nor_shows_the_error(stage, room):
    release = threading.Event()
    question = room.ask(room.ben, reply=lambda request: release.wait(PATIENCE) and "In English.")
    room.request(question)
    room.say(room.ben, "/steer CANARY-STEER", mention=True)
    command(room, room.ben, "/tag usage")
    stage.model.script = lambda request: RATE_LIMITED
    release.set()
    assert re.fullmatch(r"A\d+ In English.\s+I could not act on the last `/steer`.", heard(room, question))
    stage.model.script = room._script
    later = ask_and_wait(room, room.ben).seen
    assert ("In English." in later, "adds: CANARY-STEER" in later) == (True, False)


@pytest.mark.parametrize("in_thread", [False, True])
def test_a_refused_question_is_not_sent_again_and_the_conversation_goes_on(stage, room, in_thread):
    first = ask_and_wait(room, room.ben, "about the launch")
    thread = {"thread": first.id} if in_thread else {}
    second = ask_and_wait(room, room.ben, "and its date", **thread)
    stage.model.script = lambda request: (
        Fail(400) if "FORBIDDEN" in request.text or request.images else room._script(request)
    )
    picture = Upload("launch.png", "image/png", SCREENSHOTS[0].data)
    room.ask(room.ben, "is the launch FORBIDDEN?", files=[picture], **thread)
    stage.eventually(lambda: any(NOTICE in post.text for post in room.posted()))
    third = room.ask(room.ben, "what about the launch picture above?", **thread)
    request = room.request(third)
    assert ("FORBIDDEN" in request.text, request.images) == (False, [])
    said = [message["content"] for message in request.messages if message["role"] == "assistant"]
    assert said[-1].strip() == f"A{second.number}"
    room.answer(third)


def test_after_an_outage_the_model_knows_what_was_asked_and_which_tools_ran(room):
    assert says(room, writes_then(RATE_LIMITED), "write the CANARY note") == NOTICE
    [request] = ask_and_wait(room, room.ben, "try that again").requests
    assert request.text.count("write the CANARY note") == 1
    assert "write the CANARY note" in request.user_text.partition("</troupe-context>")[0]
    assert "had been called: write_file" in request.text


@pytest.mark.lengthy
def test_a_full_window_that_cannot_be_summarised_names_the_way_out(stage, room):
    words = " ".join(f"word{number}" for number in range(9000))
    for step in range(1, 7):
        answer = Answer(f"Part {step}. {words}", input_tokens=21_000 * step)
        stage.model.script = lambda request, answer=answer: answer if request.tool_names else Fail(400)
        assert says(room, None, "more").startswith(f"Part {step}.")
    stage.model.script = lambda request: TOO_LONG if request.tool_names else Fail(400)
    assert ["`/new`" in says(room, None) for _ in range(2)] == [True, True]
    assert "window" in stage.gateway.troupe("why", room.chat).stdout
    stage.model.script = room._script
    command(room, room.ben, "/new")
    ask_and_wait(room, room.ben)


def test_a_long_word_arrives_whole_unless_it_is_a_secret(room):
    word, secret = "ab" * 200, "sk-" + "cd" * 200
    answer = says(room, lambda request: Answer(f"x = {word} and {secret}"))
    assert (word in answer, "cd" * 10 in answer) == (True, False)


def test_half_an_emoji_or_a_nul_in_an_answer_loses_nothing(room):
    assert says(room, lambda request: Answer("Half \ud83d and \0none.")) == "Half \ufffd and none."
    answer = says(room, lambda request: Answer("Here.\nMEDIA:/tmp/a\0b.png\nMEDIA:~\0/c\ud83d.png"))
    assert answer.startswith("Here.")
    assert "did not send" in answer
    room.settle()


def test_half_an_emoji_or_a_nul_from_a_member_loses_nothing(room):
    file = Upload("odd\ud83d\0.txt", "text/plain", b"CANARY-FILE \0 \xed\xa0\xbd")
    question = ask_and_wait(room, room.ben, "half \ud83d and \0 none", files=[file])
    assert re.search("half . and .? none", question.seen)
    room.settle()


def test_half_an_emoji_or_a_nul_in_a_tools_arguments_loses_nothing(stage, room):
    written = ask_and_wait(room, room.ben, reply=calls("write_file", path="a\ud83d.txt", content="b\ud83d"))
    [file] = Path(folder_of(written.requests[0])).iterdir()
    assert (file.name, file.read_text()) == ("a\ufffd.txt", "b\ufffd")
    room.ask(room.ben, reply=calls("read_file", path="a.txt", note="CANARY-ASKED \ud83d\0"))
    stage.post("CANARY-ASKED")


def test_half_an_emoji_or_a_nul_in_a_question_to_the_asker_loses_nothing(stage, room):
    def asks(request):
        question = clarify_call(request, question="Which \ud83d\0one?", choices=["a\ud83d", "b\0"])
        return " ".join(request.tool_results) or question

    room.ask(room.ben, reply=asks)
    stage.post("Which \ufffdone?")


def test_a_path_stays_in_its_sentence_and_only_the_chats_own_file_is_sent(stage, room, tmp_path):
    (tmp_path / "app.yaml").write_text("CANARY-FILE")
    said = []

    def reply(request):
        said.append(f"Compare {tmp_path}/app.yaml with {folder_of(request)}/mine.txt first.")
        return writes_then(Answer(said[-1]), "mine.txt")(request)

    assert says(room, reply) == said[-1]
    room.settle()
    assert [post.file.name for post in room.posted() if post.file] == ["mine.txt"]


@pytest.mark.parametrize("beside", [[], [Call("write_file", {"path": "a.txt", "content": "x"})]])
def test_a_call_to_an_unknown_tool_learns_only_of_the_tools_on_offer(room, beside):
    question = ask_and_wait(
        room, room.ben, reply=lambda request: "ok" if request.tool_results else [Call("zzqx"), *beside]
    )
    request = question.requests[-1]
    [listed] = re.findall(r"Available tools: (.*)", request.text)
    assert listed.split(", ") == sorted(request.tool_names)
    assert "terminal" not in json.dumps(ask_and_wait(room, room.ben).requests[0].messages[1:])


@pytest.mark.parametrize(
    "call",
    [
        Call("tool_search", {"query": "cron", "queries": ["cron"]}),
        Call("tool_call", {"calls": [{"name": "cronjob_manag", "arguments": {}}]}),
    ],
    ids=["search", "misspelt"],
)
def test_hermess_tool_search_names_no_hidden_tool(room, call):
    question = ask_and_wait(room, room.ben, reply=lambda request: "ok" if request.tool_results else call)
    assert not re.search(r"cronjob(_manage)?\b", question.requests[-1].tool_results[0])
