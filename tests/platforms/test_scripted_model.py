import base64
import json

import httpx
import openai
import pytest
from hermes_troupe.platforms.simulators.model import Answer, Call, Fail, ModelRequest, ScriptedModel
from hermes_troupe.runtime.cli.demo.relay import Relay

ANSWER = Answer("Looking.", [Call("search", {"for": "owls"})], input_tokens=70, cached_tokens=30)
ASKED = [{"role": "user", "content": "hi"}]
IMAGE = base64.b64encode(b"pixels").decode()


@pytest.fixture(scope="module")
def model():
    with ScriptedModel(lambda request: Fail(418) if request.user_text == "fail" else ANSWER) as model:
        yield model


def test_openais_client_reads_both_of_its_streams(model):
    client = openai.OpenAI(base_url=model.base_url, api_key="unused")
    with client.chat.completions.stream(model="scripted", messages=ASKED) as stream:
        completion = stream.get_final_completion()
    assert completion.choices[0].message.tool_calls[0].function.arguments == '{"for": "owls"}'
    assert completion.usage.prompt_tokens == 70
    with client.responses.stream(model="scripted", input="hi") as stream:
        assert stream.get_final_response().output_text == "Looking."


def test_the_anthropic_stream_carries_text_and_calls(model):
    lines = httpx.post(f"{model.url}/v1/messages", json={"messages": ASKED, "stream": True}).text.splitlines()
    deltas = [
        json.loads(line[6:])["delta"] for line in lines if line.startswith('data: {"type": "content_block_d')
    ]
    assert [delta.get("text") or delta["partial_json"] for delta in deltas] == ["Looking.", '{"for": "owls"}']


@pytest.mark.parametrize(
    "body",
    [
        {
            "messages": [
                {"role": "system", "content": "Be kind."},
                {
                    "role": "user",
                    "content": [{"text": "hi"}, {"image_url": {"url": f"data:image/png;base64,{IMAGE}"}}],
                },
                {"role": "tool", "content": "42"},
            ],
            "tools": [{"function": {"name": "search"}}],
        },
        {
            "system": [{"text": "Be kind."}],
            "messages": [
                {"role": "user", "content": [{"text": "hi"}, {"type": "image", "source": {"data": IMAGE}}]},
                {"role": "user", "content": [{"type": "tool_result", "content": "42"}]},
            ],
            "tools": [{"name": "search"}],
        },
        {
            "instructions": "Be kind.",
            "input": [
                {
                    "role": "user",
                    "content": [{"text": "hi"}, {"image_url": f"data:image/png;base64,{IMAGE}"}],
                },
                {"type": "function_call_output", "output": "42"},
            ],
            "tools": [{"name": "search"}],
        },
    ],
)
def test_a_request_reads_the_same_in_every_format(body):
    request = ModelRequest("any", body)
    assert (request.system, request.user_text, request.text) == ("Be kind.", "hi", "Be kind.\nhi\n42")
    assert (request.images, request.tool_results, request.tool_names) == ([b"pixels"], ["42"], ["search"])


def test_the_demos_relay_passes_on_answers_and_failures(model):
    relay = Relay(model.base_url, "real")
    answer = relay(ModelRequest("chat", {"messages": ASKED, "stream": True}))
    assert (answer.text, answer.calls[0].arguments) == ("Looking.", {"for": "owls"})
    assert model.requests[-1].body["model"] == "real"
    assert (
        "HTTP 418" in relay(ModelRequest("chat", {"messages": [{"role": "user", "content": "fail"}]})).message
    )
