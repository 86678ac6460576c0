import subprocess
import sys
from pathlib import Path

import pytest
from model.llama import NAME

pytestmark = [pytest.mark.model, pytest.mark.timeout(600)]


def test_the_demo_works_with_a_model_that_cannot_see(llama, tmp_path):
    command = [
        Path(sys.executable).with_name("troupe"),
        "demo",
        "--model-url",
        f"{llama.url}/v1",
        "--model",
        NAME,
    ]
    env = {"HOME": str(tmp_path), "LANG": "C.UTF-8"}
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    print(result.stdout.partition("[image, ")[2], result.stderr)
    assert result.returncode == 0
    assert "The model refused images" in result.stdout
