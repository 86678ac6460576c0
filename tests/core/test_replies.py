"""Finding the files that an answer names, with Hermes's real patterns."""

from importlib import import_module
from pathlib import Path

import pytest
from support.growth import is_linear


@pytest.fixture
def reply_from(monkeypatch, tmp_path):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))
    return import_module("hermes_troupe.runtime.hermes.replies").reply_from


def test_a_tag_leaves_the_text_unless_it_is_an_example(reply_from):
    example = "Write:\n```\nMEDIA:/tmp/example.png\n```"
    reply = reply_from([f"[[as_document]]\n{example}\nMEDIA:/tmp/my chart.png\n  Done."], "")
    assert (reply.text, reply.files) == (f"{example}\n  Done.", (Path("/tmp/my chart.png"),))


def test_of_the_gateways_response_only_the_files_that_tools_made_are_taken(reply_from):
    response = (
        "Reasoning:\nMEDIA:/tmp/draft.png\n\nListen.\n[[audio_as_voice]]\nMEDIA:/tmp/a.ogg\n\nmodel · 3%"
    )
    reply = reply_from(["Listen."], response)
    assert (reply.text, reply.files) == ("Listen.", (Path("/tmp/a.ogg"),))
    assert reply_from(["NO_REPLY"], response).files == ()


@pytest.mark.parametrize("unit", ["MEDIA:/a ", "`", "-/", "`a` /b.png "])
def test_ten_times_the_answer_costs_about_ten_times_as_much(reply_from, unit):
    assert is_linear(lambda text: reply_from([text], text), lambda size: unit * (size // len(unit)), 2000)


def test_a_result_that_holds_a_jpeg_in_base64_names_no_file(monkeypatch, tmp_path):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))
    guard = import_module("hermes_troupe.runtime.hermes.guard")
    (made := tmp_path / "a.png").touch()
    assert guard._files_made({"image": "/9j/" + "A" * 5000, "file_path": str(made)}, 0) == [made.resolve()]
