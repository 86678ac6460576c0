"""Hermes's real tools, given what the gate lets through, beside canary files in a temporary home."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hermes_troupe.actors.model import tools
from hermes_troupe.actors.permissions import paths
from support.stage import HERMES

pytestmark = pytest.mark.gateway
CANARY = "canary-of-another-chat"
SERVE = """
import json, sys
answers, sys.stdout = sys.stdout, sys.stderr
import model_tools
from tools.registry import registry
for line in sys.stdin:
    tool, arguments = json.loads(line)
    result = model_tools.handle_function_call(tool, arguments, "task") if tool else {
        name: list(entry.schema.get("parameters", {}).get("properties", {}))
        for name, entry in registry._tools.items()
    }
    print(json.dumps(result), file=answers, flush=True)
"""


class Chat:
    def __init__(self, root, process):
        self.root, self.folder, self._process = root, root / "chats" / "ours", process

    def ungated(self, tool, **arguments):
        print(json.dumps([tool, arguments]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def call(self, tool, **arguments):
        try:
            confined, _ = paths.confine(tool, arguments, self.folder, lambda p: p.is_relative_to(self.folder))
        except paths.Outside as outside:
            return f"refused: {outside.advice}"
        return self.ungated(tool, **confined)

    def others_files(self):
        found = [path for path in (self.root / "chats").rglob("*") if not path.is_relative_to(self.folder)]
        return {path: path.is_file() and path.read_text() for path in found}


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    root = tmp_path_factory.mktemp("tools").resolve()
    for name, text in {
        # Hermes starts a login shell, which would lose an rg that is not in a system folder.
        ".bash_profile": f"export PATH={shlex.quote(os.environ['PATH'])}\n",
        "chats/ours/notes.txt": "run it with -v or --files\n",
        f"chats/ours-{CANARY}/secret.txt": f"{CANARY}\n",
        "hermes/config.yaml": "security: {tirith_enabled: false, allow_lazy_installs: false}\n",
        "hermes/skills/greet/SKILL.md": "---\nname: greet\ndescription: Greets\n---\nSay hello.\n",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    python = HERMES.with_name("python") if HERMES else Path(sys.executable)
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(root),
        "HERMES_HOME": str(root / "hermes"),
        "TMPDIR": str(root),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, "-c", SERVE], cwd=root / "chats", env=env, text=True, **pipes) as process:
        yield Chat(root, process)


def test_without_the_gate_a_pattern_is_taken_for_an_option(chat):
    """This shows that the canaries can be found, and when Hermes no longer needs our care."""
    assert CANARY in chat.ungated("search_files", pattern="-v", path=str(chat.folder))


@pytest.mark.parametrize("pattern", ["-v", "--files"])
def test_a_search_for_an_option_finds_it_as_text(chat, pattern):
    result = chat.call("search_files", pattern=pattern)
    assert "run it with -v" in result
    assert CANARY not in result


def patch(*lines):
    return {"mode": "patch", "patch": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("search_files", {"pattern": "canary", "path": " "}),
        ("search_files", {"pattern": "canary", "path": None}),
        ("search_files", {"pattern": "canary", "path": "none,."}),
        ("search_files", {"pattern": "canary", "file_glob": "-v"}),
        ("search_files", {"pattern": "-v", "target": "files"}),
        ("search_files", {"pattern": ["-v"]}),
        ("search_files", {"pattern": ".", "context": "1 . ", "limit": "9 ../*/*"}),
        ("read_file", {"path": "."}),
        ("read_file", {"path": " "}),
        ("read_file", {"path": "notes.txt", "offset": "1p' */* '", "limit": "9 */*"}),
        ("write_file", {"path": ".", "content": "x"}),
        ("write_file", {"path": " ", "content": "x"}),
        ("write_file", {"path": "a'; cat */*; '$(touch made).txt", "content": "x"}),
        ("patch", patch("*** Add File: . -> out.txt", "+x")),
        ("patch", patch("***Add File: ../out.txt", "+x")),
        ("patch", patch("*** Add File: file:a%0A***%20Add%20File:%20out.txt", "+x")),
        ("patch", patch("*** Add File:  ", "+x")),
        ("patch", patch("*** Move File: file:notes.txt-%3Eout.txt -> b")),
        ("skill_view", {"name": "greet", "file_path": f"../../../chats/ours-{CANARY}/secret.txt"}),
        ("skill_view", {"name": f"../../chats/ours-{CANARY}/secret.txt"}),
    ],
)
def test_no_argument_reaches_past_the_chats_folder(chat, tool, arguments):
    before = chat.others_files()
    assert CANARY not in chat.call(tool, **arguments)
    assert chat.others_files() == before


def test_ordinary_work_still_works(chat):
    chat.call("patch", **patch("*** Add File: docs/a -> b.md", "+one", "+*** Add File: kept as it is"))
    assert (chat.folder / "docs/a -> b.md").read_text().startswith("one\n*** Add File: kept as it is")
    chat.call("write_file", path="plan b.txt", content="first\n")
    chat.call("patch", **patch("*** Update File: plan b.txt", "-first", "+second"))
    chat.call("patch", **patch("*** Move File: plan b.txt -> plan c.txt"))
    assert "second" in chat.call("read_file", path="plan c.txt")
    assert "Say hello" in chat.call("skill_view", name="greet")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("text_to_speech", {"text": "hello", "output_path": "."}),
        ("write_file", {"path": "a.RS", "content": "x"}),
        ("patch", patch("*** Add File: a.go", "+x")),
        ("vision_analyze", {"image_url": ".. /."}),
        ("delegate_task", {"tasks": [{"goal": "x", "output_schema": {"items": [{"$ref": "file:///a"}]}}]}),
        ("delegate_task", {"output_schema": '{"$ref": "file:///a"}'}),
        ("delegate_task", {"tasks": '{"images": ["/a.png"]}'}),
        ("read_file", {"path": "a/" * 3000}),
    ],
)
def test_what_needs_a_model_or_a_compiler_is_refused_before_it_runs(tmp_path, tool, arguments):
    with pytest.raises(paths.Outside):
        paths.confine(tool, arguments, tmp_path, lambda path: path.is_relative_to(tmp_path))


def test_an_image_with_a_bare_name_is_looked_for_in_the_chats_folder(tmp_path):
    confined, _ = paths.confine("vision_analyze", {"image_url": "photo"}, tmp_path, lambda path: True)
    assert confined == {"image_url": str(tmp_path / "photo")}


# What was read and found to reach no path and no command line, or only as a number or within quotes.
PLAIN = """
    action allowed_x_handles aspect_ratio audio background category char_limit content context
    cross_profile duration enable_image_understanding enable_video_understanding excluded_x_handles from_date
    goal instructions limit merge message mode model name negative_prompt new_string offset old_string order
    output_mode prompt query question region replace_all resolution role seed speed subagent_id target tasks
    text to_date todos urls
"""


def test_a_vetted_tool_has_no_argument_that_nobody_has_read(chat):
    ours = {"clarify", "memory", "session_search"}
    offered = {name: keys for name, keys in chat.ungated("").items() if tools.named(name).reach == "chat"}
    assert {"read_file", "delegate_task"} <= offered.keys()
    known = set(PLAIN.split())
    assert not [
        (name, key)
        for name in offered.keys() - ours
        for key in offered[name]
        if key not in known | tools.named(name).arguments.keys()
    ]
