"""Rewriting model requests. The gateway tests show it on Hermes's real ones."""

import copy

import pytest
from hermes_troupe.runtime.hermes import requests

RULE = "═" * 46


def block(content, title="MEMORY (your personal notes)", length=None):
    return f"{RULE}\n{title} [1% — {length or len(content):,}/2,200 chars]\n{RULE}\n{content}"


def test_a_memory_block_is_cut_by_its_length_whatever_it_holds():
    tricky = "first\n\n# Looks like the next section\n§\n" + "长" * 1200
    assert (
        requests.cut_memory(f"before\n\n{block(tricky)}\n\n{block('me', 'USER')}\n\nafter", [])
        == "before\n\nafter"
    )


@pytest.mark.parametrize(
    "text", [block("secret", length=3), "MEMORY (your personal notes) [in a new form]\nsecret"]
)
def test_a_block_that_cannot_be_cut_cleanly_stops_the_call(text):
    with pytest.raises(requests.Unsealable):
        requests.cut_memory(text, ["MEMORY (your personal notes)"])


def test_an_unknown_format_stops_the_call():
    with pytest.raises(requests.Unsealable, match="bedrock_converse"):
        requests.rewrite_system({"messages": []}, "bedrock_converse", str.upper)


def test_context_goes_before_the_question_and_the_original_is_left_alone():
    question = [{"type": "image"}, {"type": "text", "text": "[header]\nwhy?", "cache_control": {}}]
    later = [{"role": "user", "content": [{"type": "tool_result"}]}, {"role": "user", "content": "go on"}]
    request = {"messages": [{"role": "user", "content": question}, *later]}
    original = copy.deepcopy(request)
    changed = requests.add_context(request, "anthropic_messages", "[header]", "context")
    assert changed["messages"][0]["content"][1] == {
        "type": "text",
        "text": "context\n[header]\nwhy?",
        "cache_control": {},
    }
    assert (changed["messages"][1:], request) == (later, original)


def test_tools_are_kept_by_name_and_a_providers_own_are_dropped():
    tools = [{"function": {"name": "a"}}, {"name": "mcp__a"}, {"name": "b"}, {"type": "code_interpreter"}]
    assert requests.keep_tools({"tools": tools}, "a".__eq__) == {"tools": tools[:2]}
    assert requests.keep_tools({"tools": tools, "tool_choice": "auto"}, "z".__eq__) == {}
