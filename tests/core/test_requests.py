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
    with pytest.raises(requests.Unsealable, match="telepathy"):
        requests.rewrite_system({"messages": []}, "telepathy", str.upper)


def test_a_converse_request_as_hermes_builds_it_is_sealed(monkeypatch, tmp_path):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))
    # Or the import would install boto3.
    (tmp_path / "config.yaml").write_text("security: {allow_lazy_installs: false}")
    from agent.bedrock_adapter import build_converse_kwargs

    def built(system, question, tools):
        call = {"id": "1", "function": {"name": "clarify", "arguments": "{}"}}
        messages = [
            {"role": "system", "content": system},
            {"role": "user", "content": question},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "result"},
        ]
        return build_converse_kwargs(
            "amazon.nova-pro-v1:0", messages, [{"function": {"name": n}} for n in tools]
        )

    request = built(f"before\n\n{block('secret')}\n\nafter", "[header] why?", ["clarify", "terminal"])
    request = requests.rewrite_system(request, "bedrock_converse", lambda text: requests.cut_memory(text, []))
    request = requests.add_context(request, "bedrock_converse", "[header]", "context")
    for kept in (["clarify"], []):
        expected = built("before\n\nafter", "context\n[header] why?", kept)
        assert requests.keep_tools(request, kept.__contains__) == expected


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


@pytest.mark.parametrize(("more", "left"), [("", []), ("\n\n[Another note]", [{"text": "[Another note]"}])])
def test_hermess_greeting_for_a_new_owner_is_cut_beside_a_picture(more, left):
    note = f"[System note: This is the user's very first message ever. Introduce yourself.]{more}"
    request = {"messages": [{"role": "user", "content": [{"text": "why?"}, {"image": {}}, {"text": note}]}]}
    [message] = requests.add_context(request, "bedrock_converse", "why?", "context")["messages"]
    assert message["content"] == [{"text": "context\nwhy?"}, {"image": {}}, *left]


def test_tools_are_kept_by_name_and_a_providers_own_are_dropped():
    tools = [{"function": {"name": "a"}}, {"name": "mcp__a"}, {"name": "b"}, {"type": "code_interpreter"}]
    assert requests.keep_tools({"tools": tools}, "a".__eq__) == {"tools": tools[:2]}
    assert requests.keep_tools({"tools": tools, "tool_choice": "auto"}, "z".__eq__) == {}


LISTED = "Tool 'x' does not exist. Available tools: clarify, terminal"


@pytest.mark.parametrize(
    "request_",
    [
        {"messages": [{"role": "tool", "content": LISTED}]},
        {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": LISTED}]}]},
        {"messages": [{"role": "user", "content": [{"toolResult": {"content": [{"text": LISTED}]}}]}]},
        {"input": [{"type": "function_call_output", "output": LISTED}]},
    ],
    ids=["chat", "anthropic", "bedrock", "responses"],
)
def test_hermess_list_of_tools_names_only_those_on_offer(request_):
    kept = requests.keep_tools(request_, {"clarify"}.__contains__)
    assert str(kept) == str(request_).replace(", terminal", "")
