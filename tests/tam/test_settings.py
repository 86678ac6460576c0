import json

import pytest
from hermes_troupe.platforms.port import NeedsOperator
from hermes_troupe.runtime.tam import settings, stub
from hermes_troupe.runtime.tam.settings import Settings, interpret
from hermes_troupe.runtime.tam.spool import Spool
from hermes_troupe.runtime.tam.wire import Record


def test_a_file_from_notepad_reads_like_a_clean_one(tmp_path):
    written = {
        "mode": " Remote ",
        "url": "https://tam.example.com ",
        "auto_recall": "no",
        "recall_limit": "4",
    }
    (tmp_path / "tam.json").write_bytes(
        json.dumps(written | {"memory_dir": None}).encode("utf-8-sig") + b"\r\n"
    )
    expected = Settings(mode="remote", url="https://tam.example.com", auto_recall=False, recall_limit=4)
    assert interpret(settings.read(tmp_path)) == (expected, [])


@pytest.mark.parametrize("content", [b"{'mode': 1}", b"[]", "{}".encode("utf-16")])
def test_an_unreadable_file_is_named(tmp_path, content):
    (tmp_path / "tam.json").write_bytes(content)
    with pytest.raises(NeedsOperator, match=r"tam\.json"):
        settings.read(tmp_path)


def test_tuning_that_is_off_only_warns():
    written = {"recall_limit": 99, "recall_timeout": "nan", "recall_scope": "chat", "api_token": "hush"}
    found, warnings = interpret(written)
    assert found == Settings(recall_limit=20)
    assert [key in warning for key, warning in zip(written, warnings, strict=True)] == [True] * 4
    assert "hush" not in str(warnings)


@pytest.mark.parametrize(
    "written",
    [
        {"mode": "team"},
        {"args": "--x"},
        {"command": 1},
        {"project": " "},
        {"project": "troupe-chat-1"},
        {"project": "p" * 129},
    ],
)
def test_a_mistake_that_would_send_memories_elsewhere_is_an_error(written):
    with pytest.raises(NeedsOperator, match=next(iter(written))):
        interpret(written)


@pytest.mark.parametrize(
    ("url", "endpoint"),
    [
        ("https://tam.example.com", "https://tam.example.com/mcp/"),
        ("https://example.com/tam/mcp", "https://example.com/tam/mcp/"),
        ("http://localhost:3737/mcp/", "http://localhost:3737/mcp/"),
        ("http://[::1]:3737/", "http://[::1]:3737/mcp/"),
    ],
)
def test_the_address_may_be_written_with_or_without_its_path(url, endpoint):
    assert settings.endpoint(Settings(url=url)) == endpoint


@pytest.mark.parametrize(
    "url", ["http://tam.example.com", "http://192.0.2.1", "http://localhost.example.com", "tam", "http://["]
)
def test_the_token_never_crosses_a_network_in_the_clear(url):
    with pytest.raises(NeedsOperator, match="https"):
        settings.endpoint(Settings(url=url))


@pytest.mark.parametrize("url", ["http://127.0.0.1:37370000", "https://tam.example.com:port"])
def test_a_bad_port_is_named(url):
    with pytest.raises(NeedsOperator, match=r"tam\.json: url"):
        settings.endpoint(Settings(url=url))


def test_a_tilde_without_its_slash_is_named():
    with pytest.raises(NeedsOperator, match=r"~\.tam-venv/bin/tam is not a program"):
        settings.command(Settings(command="~.tam-venv/bin/tam"), {})
    with pytest.raises(NeedsOperator, match="memory_dir"):
        interpret({"memory_dir": "~.tam"})


def test_the_child_inherits_no_keys():
    harmless = {"PATH": "/bin", "LC_ALL": "C", "HF_HOME": "/models", "MEMORY_MAX_TOKENS": "9"}
    keys = [
        "OPENAI_API_KEY",
        "SLACK_BOT_TOKEN",
        "TROUPE_MASTER_KEY",
        "TAM_API_TOKEN",
        "HF_TOKEN",
        "OLLAMA_API_KEY",
    ]
    chosen = Settings(memory_dir="/data", env={"MEMORY_LLM_API_KEY": "own", "TAM_API_TOKEN": "x"})
    child = settings.child_env(chosen, harmless | dict.fromkeys(keys, "secret"))
    assert child == harmless | {"TAM_MEMORY_DIR": "/data", "MEMORY_LLM_API_KEY": "own"}


def test_the_dashboards_choice_lands_in_tam_json(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))
    from hermes_troupe.runtime.hermes.tam import TamProvider

    settings.write(tmp_path, {"project": "notes"})
    TamProvider().save_config({"mode": "remote"}, str(tmp_path))
    assert settings.read(tmp_path) == {"project": "notes", "mode": "remote"}


def test_the_spool_keeps_the_newest_and_survives_damage(tmp_path):
    spool = Spool(tmp_path / "queue")
    for number in range(5):
        spool.add(Record(f"{number:032}", "", f"{number} \ud83d", ""), most=3)
    spool.waiting()[0].write_text("{")
    assert [record and record.content for record in map(spool.read, spool.waiting())] == [None, "3 ?", "4 ?"]
    assert {path.stat().st_mode & 0o077 for path in [tmp_path / "queue", *spool.waiting()]} == {0}


def test_the_stub_renews_itself_and_never_replaces_the_earlier_plugin(tmp_path):
    stub.install(tmp_path)
    ours = (source := tmp_path / "plugins/tam/__init__.py").read_text()
    source.write_text(ours.replace("__path__ = ['", "__path__ = ['/moved"))
    stub.install(tmp_path)
    assert (source.read_text(), stub.earlier_plugin(tmp_path)) == (ours, None)
    source.write_text("theirs")
    stub.install(tmp_path)
    assert (source.read_text(), stub.earlier_plugin(tmp_path)) == ("theirs", source.parent)
