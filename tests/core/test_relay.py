"""How the demo asks a real model."""

import pytest
from hermes_troupe.platforms.simulators.model import Fail, ModelRequest, ScriptedModel
from hermes_troupe.runtime.cli.demo.relay import UNSEEN, Relay

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
REQUEST = ModelRequest(
    "chat", {"messages": [{"role": "user", "content": [{"type": "text", "text": "Look."}, IMAGE, IMAGE]}]}
)


@pytest.mark.parametrize("status", [400, 500])
def test_a_text_only_model_is_told_of_each_image_that_it_cannot_see(status):
    with ScriptedModel(lambda request: Fail(status, "no images") if request.images else "I cannot.") as model:
        relay = Relay(model.base_url, "mine")
        assert relay(REQUEST).text == "I cannot."
    assert model.requests[-1].messages[0]["content"] == f"Look.\n{UNSEEN}\n{UNSEEN}"
    assert "no images" in relay.image_refusal


@pytest.mark.parametrize(("status", "tries"), [(401, 1), (500, 2)])
def test_another_failure_is_not_blamed_on_the_images(status, tries):
    with ScriptedModel(lambda request: Fail(status)) as model:
        relay = Relay(model.base_url, "mine")
        assert f"HTTP {status}" in relay(REQUEST).message
    assert (len(model.requests), relay.image_refusal) == (tries, "")
