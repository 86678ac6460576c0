import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml
from hermes_troupe.platforms.simulators.model import Fail, ScriptedModel
from hermes_troupe.runtime.admin.throwaway import Gateway
from support.stage import HERMES, eventually

pytestmark = pytest.mark.gateway


@pytest.fixture
def demo(tmp_path):
    def run(*args):
        command = [(HERMES or Path(sys.executable)).with_name("troupe"), "demo", *args]
        env = {"HOME": str(tmp_path), "LANG": "C.UTF-8"}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)

    return run


def test_the_demo_answers_and_says_that_the_model_is_scripted(demo):
    result = demo()
    assert result.returncode == 0, result.stdout + result.stderr
    assert "The model is scripted." in result.stdout
    assert "I was given 3 screenshots, Ada's note, Ben's line" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "status", "shown"),
    [
        ("The pool is too small.", 0, "pool is too small"),
        (Fail(401), 1, "HTTP 401"),
        ("", 1, "✗ The reply is the model's answer"),
    ],
)
def test_the_demo_can_ask_another_model(demo, answer, status, shown):
    with ScriptedModel(lambda request: answer) as model:
        result = demo("--model-url", model.base_url, "--model", "mine")
    assert result.returncode == status
    assert shown in result.stdout + result.stderr
    assert (model.requests[0].body["model"], len(model.requests[0].images)) == ("mine", 3)
    assert "max_tokens" not in model.requests[0].body


@pytest.mark.slow
def test_a_terminated_demo_leaves_no_gateway_and_no_home(tmp_path):
    command = [(HERMES or Path(sys.executable)).with_name("troupe"), "demo"]
    with psutil.Popen(command, env={"HOME": str(tmp_path)}, stdout=subprocess.DEVNULL) as demo:
        [gateway] = eventually(lambda: [child for child in demo.children() if "gateway" in child.cmdline()])
        home = Path(gateway.cwd())
        eventually((home / "hermes/logs").exists)
        demo.terminate()
        assert demo.wait(30) == 130
    assert (gateway.is_running(), home.exists()) == (False, False)


def test_a_model_needs_its_address(demo):
    result = demo("--model", "mine")
    assert (result.returncode, result.stderr) == (1, "troupe: --model-url and --model go together\n")


def test_hermes_reads_the_config_as_it_was_given():
    with Gateway("http://127.0.0.1:1/v1", config={"words": ["off", "no", "12:30", "010"]}) as gateway:
        assert yaml.safe_load((gateway.home / "config.yaml").read_text()) == gateway.config
