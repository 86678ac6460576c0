"""`troupe context`, with no gateway running."""

import fcntl
import json
import sys
import threading
from pathlib import Path

import pytest
from hermes_troupe.runtime.admin.context import cloning, files, profiles, project, saving
from hermes_troupe.runtime.cli.main import main
from hermes_troupe.runtime.hermes.installed import HERMES


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / ".hermes").mkdir()
    (home / "memories").mkdir()
    (home / "config.yaml").write_text("memory: {memory_char_limit: 30}\n")
    for name, value in {"HOME": tmp_path, "HERMES_HOME": home, "TMPDIR": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr("tempfile.tempdir", None)
    for name in ("VISUAL", "TERMINAL_CWD", "MESSAGING_CWD"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def troupe(home, capsys):
    def run(*args):
        status = main(["context", *map(str, args)])
        out, err = capsys.readouterr()
        assert bool(status) == bool(err)
        return err or (json.loads(out) if "--json" in args else out)

    return run


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """Sets $EDITOR to a Python program, which has the draft as `draft`."""

    def use(program):
        (script := tmp_path / "my editor.py").write_text(
            f"import sys, pathlib\ndraft = pathlib.Path(sys.argv[1])\n{program}"
        )
        monkeypatch.setenv("EDITOR", f"'{sys.executable}' '{script}'")

    return use


def memory_file(home):
    return files.named(files.of(profiles.find(home, None), HERMES), "MEMORY.md")


def test_it_lists_the_files_with_their_limits(troupe, home):
    (home.parent / "AGENTS.md").write_text("Be brief.")
    listed = {file["name"]: file["limit"] for file in troupe("list", "--json")["files"]}
    assert listed == {"SOUL.md": 500_000, "USER.md": 1375, "MEMORY.md": 30, "AGENTS.md": 500_000}
    assert "next compaction" in troupe()


def test_memory_that_is_switched_off_is_not_listed(troupe, home):
    (home / "config.yaml").write_text("memory: {memory_enabled: false}\nmodel: {context_length: 128000}")
    listed = {file["name"]: file["limit"] for file in troupe("list", "--json")["files"]}
    assert listed == {"SOUL.md": 30_720, "USER.md": 1375}


def test_an_edit_is_saved_as_hermes_writes_it(troupe, home, editor):
    editor(r"draft.write_bytes('\ufeff 茶 \r\n § \r\n\r\n§\r\nb\r\n§\r\nb\r\n§'.encode())")
    assert "Saved MEMORY.md, 5 of 30" in troupe("edit", "memory")
    assert (home / "memories" / "MEMORY.md").read_bytes() == "茶\n§\nb".encode()
    assert not list(home.parent.glob("troupe-*"))


@pytest.mark.parametrize(
    ("program", "why"),
    [
        ("draft.write_text('茶' * 34)", "take out 4"),
        (
            "draft.write_text('mine'); (draft.parent / '.hermes/memories/MEMORY.md').write_text('old!')",
            "changed",
        ),
        ("draft.write_bytes('café'.encode('utf-16'))", "not UTF-8"),
        ("draft.write_text('mine'); sys.exit(1)", "editor"),
    ],
)
def test_a_refused_edit_says_why_and_loses_nothing(troupe, home, editor, program, why):
    (path := home / "memories" / "MEMORY.md").write_text("old")
    editor(program)
    error = troupe("edit", "MEMORY.md")
    assert why in error
    assert path.read_text().startswith("old")
    assert Path(error.split()[-1]).read_bytes() not in (b"", b"old")


def test_a_script_saves_with_the_hash_that_it_read(troupe, home):
    (draft := home / "draft").write_text("Be kind.\n")
    opened = troupe("show", "SOUL.md", "--json")["hash"]
    assert "go together" in troupe("edit", "SOUL.md", "--from", draft)
    assert troupe("edit", "SOUL.md", "--from", draft, "--hash", opened, "--json")["text"] == "Be kind.\n"
    assert "has changed" in troupe("edit", "SOUL.md", "--from", draft, "--hash", opened)


def test_a_linked_file_stays_linked_and_keeps_its_mode(troupe, home, editor):
    (real := home.parent / "dotfiles-soul.md").write_text("old")
    real.chmod(0o640)
    (home / "SOUL.md").symlink_to(real)
    editor("draft.write_text('new')")
    troupe("edit", "SOUL.md")
    assert (real.read_text(), real.stat().st_mode & 0o777, (home / "SOUL.md").is_symlink()) == (
        "new",
        0o640,
        True,
    )


def test_names_are_looked_up_and_never_followed(troupe, home):
    (work := home / "profiles" / "work").mkdir(parents=True)
    (work / "SOUL.md").write_text("At work.")
    (home / "profiles" / "default" / "pairing").mkdir(parents=True)
    assert troupe("list", "--json")["profiles"] == ["default", "work"]
    assert troupe("show", "SOUL.md", "--profile", "Work") == "At work.\n"
    assert "default, work" in troupe("show", "SOUL.md", "--profile", "..")
    assert "not one of the context files" in troupe("show", "config.yaml")
    assert "not an enabled chat" in troupe("list", "--chat", "C1")


def test_a_file_that_is_not_utf8_is_named_and_hides_no_other(troupe, home):
    (home / "SOUL.md").write_bytes(b"caf\xe9")
    assert [bool(file["problem"]) for file in troupe("list", "--json")["files"]] == [True, False, False]
    assert "not UTF-8" in troupe("show", "SOUL.md")


def test_a_save_waits_for_hermess_lock_and_then_sees_its_write(home):
    file, refusals = memory_file(home), []
    opened = files.read(file).hash

    def save():
        with pytest.raises(saving.Changed) as refusal:
            saving.save(file, "mine", opened)
        refusals.append(refusal)

    with (home / "memories" / "MEMORY.md.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (saver := threading.Thread(target=save)).start()
        saver.join(0.3)
        assert saver.is_alive()
        file.path.write_text("Hermes's")
    saver.join()
    assert refusals
    assert file.path.read_text() == "Hermes's"


LAYOUTS = [
    {"app/CLAUDE.md": "1", "app/AGENTS.md": "2", "app/.cursorrules": "3"},
    {"app/.hermes.md": " ", "app/HERMES.md": "1", "app/AGENTS.md": "2"},
    {".git/HEAD": "", "HERMES.md": "1", "app/AGENTS.md": "2"},
    {"HERMES.md": "1", "app/CLAUDE.md": "2"},
    {".git/HEAD": "", "AGENTS.md": "1", "app/AGENTS.override.md": "2", "app/AGENTS.md": "3"},
    {"app/AGENTS.md": "", "app/.cursorrules": "1", "app/.cursor/rules/a.mdc": "2"},
    {"app/README.md": "1"},
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_project_files_are_those_that_hermes_reads(home, layout):
    from agent.prompt_builder import build_context_files_prompt

    root = home.parent / "project"
    for name, mark in layout.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(mark.strip() and f"MARK-{mark}")
    (home / "config.yaml").write_text(f"terminal: {{cwd: {root / 'app'}}}")
    prompt = build_context_files_prompt(str(root / "app"), skip_soul=True)
    listed = [
        files.read(file).text
        for file in files.of(profiles.find(home, None), HERMES)
        if file.role == "instructions"
    ]
    assert list(filter(None, listed)) == [mark for mark in ("MARK-1", "MARK-2", "MARK-3") if mark in prompt]


def test_newer_hermes_merges_one_agents_file_per_folder(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "app").mkdir()
    paths = [tmp_path / name for name in ("AGENTS.md", "app/AGENTS.override.md", "app/AGENTS.md")]
    for path in paths:
        path.write_text(path.name)
    assert project.instructions(tmp_path / "app", merges_agents_files=True) == paths[:2]


def test_a_clone_has_the_model_and_none_of_the_bots(home):
    (home / "config.yaml").write_text(
        "model: {default: m}\nslack: {a: 1}\nplatforms: {slack: {}}\nx: 'off'\n"
    )
    (home / ".env").write_text("OPENAI_API_KEY='a b#c'\nSLACK_BOT_TOKEN=xoxb\nTROUPE_MASTER_KEY=k\n")
    cloning.clone(profiles.find(home, None), "copy", with_memory=False, platforms=["slack"])
    raw, env = profiles.settings(copy := profiles.find(home, "copy").home)
    assert raw == {"model": {"default": "m"}, "x": "off"}
    assert (env["OPENAI_API_KEY"], (copy / ".env").read_text().count("\n")) == ("a b#c", 1)
    assert (copy / ".env").stat().st_mode & 0o777 == 0o600
    assert [path.name for path in copy.parent.iterdir()] == ["copy"]


def test_skills_too_deep_to_copy_are_named_and_leave_no_half_profile(home):
    folder = home / "skills"
    for _ in range(600):
        folder.mkdir(exist_ok=True)
        folder /= "d"
    with pytest.raises(profiles.Unusable, match="skills holds folders too deep"):
        cloning.clone(profiles.find(home, None), "copy", with_memory=True, platforms=[])
    assert not list((home / "profiles").glob("*troupe-*")) + list((home / "profiles").glob("copy"))
