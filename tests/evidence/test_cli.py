"""`troupe evidence` on transcripts and Slack exports."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict

import pytest
from hermes_troupe.actors.history.evidence.selector import select
from hermes_troupe.runtime.cli.main import main
from support.scenes import read_scenes

ROWS = [
    {"id": "1", "chat": "a", "author": "Ben", "text": "the demo moved to 15:00", "ts": 60, "colour": "red"},
    {"id": "2", "chat": "b", "author": "Ada", "text": "the demo is cancelled", "ts": 70, "thread": None},
    {"id": "3", "chat": "a", "author": "Chen", "text": "when is the demo?", "ts": 120, "ask": True},
]
LINES = [json.dumps(row).encode() for row in ROWS]
ANSWER = {"id": "3", "scope": "plain", "messages": ["1"], "media": []}


@pytest.fixture
def troupe(capsys, tmp_path):
    def run(source, *options):
        if isinstance(source, bytes):
            (tmp_path / "chat.jsonl").write_bytes(source)
            source = tmp_path / "chat.jsonl"
        status = main(["evidence", str(source), *options])
        return status, *capsys.readouterr()

    return run


def changed(**fields):
    return json.dumps(ROWS[1] | fields).encode()


@pytest.mark.parametrize(
    "content",
    [
        b"\n".join(LINES),
        b"\xef\xbb\xbf" + b"\r\n".join(LINES) + b"\r\n",
        b"\xef\xbb\xbf\n" + b"\n \n".join(LINES) + b"\n\n",
    ],
    ids=["plain", "bom-crlf", "blank-lines"],
)
def test_how_a_file_was_saved_changes_nothing(troupe, content):
    assert troupe(content) == (0, json.dumps(ANSWER) + "\n", "")


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"id": "2", ', "not JSON"),
        (b"[1]", "a JSON list"),
        (b"1", "not a JSON object"),
        (changed(text=None), "text: missing"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (b'{"text": "caf\xe9"}', "not UTF-8"),
        (b'{"id": "2", "chat": "a", "text": "", "ts": 1}', "author: Field required"),
        (changed(ts="noon"), "ts: "),
        (changed(ts=float("nan")), "ts: "),
        (changed(ts=1_780_000_000_000), "milliseconds"),
        (changed(media=[{"id": "m", "kind": "gif"}]), "media.0.kind: "),
        (changed(id="1", chat="a"), "already used on line 1"),
        (changed(text="x" * 2**20), "longer than 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_reported_with_its_number(troupe, bad, cause):
    status, out, err = troupe(b"\n".join([LINES[0], b"", bad, LINES[2]]))
    assert (status, out) == (1, "")
    assert "chat.jsonl: line 3: " in err
    assert cause in err


def test_other_mistakes_are_named(troupe, tmp_path):
    assert "No such file" in troupe(tmp_path / "missing.jsonl")[2]
    assert "not a Slack export" in troupe(tmp_path)[2]
    assert "it has a, b" in troupe(b"\n".join(LINES), "--chat", "c")[2]
    assert "Try --ask" in troupe(LINES[0])[2]
    assert "older than the line before" in troupe(b"\n".join(LINES[::-1]))[2]


def test_explain_gives_reasons_and_keeps_chat_text_from_steering_the_terminal(troupe):
    fact = json.dumps(ROWS[0] | {"text": "the demo\nmoved \x1b[2J\ud83d"}).encode()
    assert troupe(fact + b"\n" + LINES[2], "--explain")[1].splitlines() == [
        "a  1970-01-01 00:02 [3] Chen: when is the demo?",
        "  1970-01-01 00:01 [1] Ben: the demo moved �[2J�  (uses the question's words)",
        "",
    ]
    answer = json.loads(troupe(b"\n".join(LINES), "--explain", "--json")[1])
    assert answer == ANSWER | {"reasons": {"messages": {"1": "shared_words"}, "media": {}}}


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_standard_input_gets_the_picks_of_the_live_selector_in_any_process(hash_seed):
    scenes = read_scenes("tuning") + read_scenes("awkward")
    rows = [
        asdict(line) | {"chat": str(n), "ts": line.at, "ask": line is scene.ask}
        for n, scene in enumerate(scenes)
        for line in (*scene.history, scene.ask)
    ]
    done = subprocess.run(
        [shutil.which("troupe", path=os.path.dirname(sys.executable)), "evidence"],
        input="\n".join(map(json.dumps, rows)),
        env=os.environ | {"PYTHONHASHSEED": hash_seed},
        capture_output=True,
        text=True,
        check=True,
    )
    expected = [select(scene.history, scene.ask) for scene in scenes]
    assert [(a["messages"], a["media"]) for a in map(json.loads, done.stdout.splitlines())] == [
        ([pick.id for pick in one.messages], [pick.id for pick in one.media]) for one in expected
    ]


@pytest.fixture
def export(tmp_path):
    def said(ts, user, text, **more):
        return {"type": "message", "ts": f"{ts}.000100", "user": user, "text": text, **more}

    alert = {"type": "message", "subtype": "bot_message", "ts": "90000.000100", "bot_id": "B1", "text": ""}
    files = {
        "users.json": [
            {"id": "U1", "name": "ada", "profile": {"display_name": "Ada"}},
            {"id": "U2", "name": "ben", "profile": {"display_name": "", "real_name": "Ben Ode"}},
            {"id": "U9", "name": "hermes", "is_bot": True},
        ],
        "设计/1970-01-01.json": [
            said(100, "U2", "<@U2> has joined the channel", subtype="channel_join"),
            said(
                200,
                "U1",
                "Q&amp;A page, <@U2>",
                files=[{"id": "F1", "name": "qa.png", "mimetype": "image/png"}],
            ),
            said(300, "U2", "<@U9> thoughts?"),
        ],
        "ops/1970-01-02.json": [
            said(90060, "U1", "<@U9> investigate", thread_ts="90000.000100"),
            alert | {"username": "monitor", "attachments": [{"text": "disk 97% on db-2"}]},
        ],
    }
    for name, content in files.items():
        (tmp_path / "export" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "export" / name).write_text(json.dumps(content), encoding="utf-8-sig")
    return tmp_path / "export"


@pytest.mark.parametrize("form", ["folder", "zip", "zip of the folder"])
def test_a_slack_export(troupe, export, form):
    if form != "folder":
        inside = (export, ".") if form == "zip" else (export.parent, export.name)
        export = shutil.make_archive(str(export.parent / "saved"), "zip", *inside)
    assert troupe(export, "--explain")[1].splitlines() == [
        "ops  1970-01-02 01:01 [90060.000100] Ada: investigate",
        "  1970-01-02 01:00 [90000.000100] monitor: disk 97% on db-2  (starts this thread)",
        "",
        "设计  1970-01-01 00:05 [300.000100] Ben Ode: thoughts?",
        "  1970-01-01 00:03 [200.000100] Ada: Q&A page, @Ben Ode  (holds a picked attachment)",
        "    + image qa.png  (posted shortly before the question)",
        "",
    ]


def test_an_export_can_be_asked_a_question_or_given_a_stand_in_for_the_bot(troupe, export):
    answer = json.loads(troupe(export, "--chat", "#ops", "--ask", "which disk is full?", "--as", "Ada")[1])
    assert answer["messages"][0] == "90000.000100"
    assert json.loads(troupe(export, "--bot", "@ben ode")[1])["id"] == "200.000100"
    assert "nobody with the display name or id 'Zed'" in troupe(export, "--bot", "Zed")[2]


def test_an_export_names_guests_and_the_bot_does_not_ask_itself(troupe, export, monkeypatch):
    guest = {"user": "U7", "user_profile": {"real_name": "Gus Roe"}}
    day = [
        guest | {"ts": "200000.1", "text": "", "files": [{"id": "F2", "name": "terms.pdf"}]},
        {"user": "U1", "ts": "200900.1", "text": "", "files": [{"id": "F3", "name": "menu.pdf"}]},
        {"user": "U2", "ts": "201000.1", "text": "<@U9> summarise Gus's PDF"},
        {"user": "U9", "ts": "201010.1", "text": "Mention <@U9> for more"},
    ]
    (export / "legal").mkdir()
    (export / "legal" / "1970-01-03.json").write_text(json.dumps(day))
    assert json.loads(troupe(export, "--chat", "legal")[1])["media"] == ["F2"]
    monkeypatch.chdir(export / "legal")
    assert json.loads(troupe(".", "--chat", "legal", "--bot", "U9")[1])["media"] == ["F2"]


def test_the_asker_is_found_in_any_case_or_is_said_to_be_new(troupe, export):
    options = ("--chat", "ops", "--explain", "--ask", "and now?", "--as")
    _, out, err = troupe(export, *options, "@ada")
    assert (out.splitlines()[0], err) == ("ops  1970-01-02 01:02 [ops:ask] Ada: and now?", "")
    assert "'Adda' has not spoken lately in ops" in troupe(export, *options, "Adda")[2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[\n{", "not JSON"),
        ("{}", "not a JSON list"),
        ('[{"user": "U1"}]', "message 1 is not a Slack message"),
    ],
)
def test_a_bad_day_of_an_export_is_named(troupe, export, content, cause):
    (export / "ops" / "1970-01-03.json").write_text(content)
    status, _, err = troupe(export)
    assert status == 1
    assert f"ops/1970-01-03.json: {cause}" in err


def test_a_cut_off_zip_is_named(troupe, export):
    archive = export.with_suffix(".zip")
    shutil.make_archive(str(export), "zip", export)
    archive.write_bytes(archive.read_bytes()[:-40])
    assert "not a readable zip file" in troupe(archive)[2]
