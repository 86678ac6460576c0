"""The references keep in step with the code."""

import re
from pathlib import Path

import pytest
from hermes_troupe.actors.chat.commands.tag import COMMANDS
from hermes_troupe.actors.model.settings import Limits, Mandate, PlatformSettings, Triggers
from hermes_troupe.platforms.registry import MANIFESTS
from hermes_troupe.runtime.cli import main
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "llms.txt"]


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_every_setting_is_documented_with_its_default():
    rows = dict(re.findall(r"^\| `([a-z0-9_]+)` \|([^|]*)\|", page("configuration.md"), re.M))
    models = (PlatformSettings, Triggers, Mandate)
    assert rows.keys() == {key for model in models for key in model.model_fields}
    defaults = {key: value for model in models for key, value in model().model_dump(mode="json").items()}
    for key, cell in rows.items():
        if written := re.fullmatch(r" `(.*)` ", cell):
            assert YAML(typ="safe").load(written[1]) == defaults[key], key
    assert all(f"`{key}`" in page("configuration.md") for key in Limits.model_fields)


def test_every_command_is_documented():
    in_chat = re.findall(r"^\| `/tag (.*?)` \| (\w+) \|", page("commands.md"), re.M)
    assert in_chat == [(f"{name} {entry.arguments}".strip(), entry.who) for name, entry in COMMANDS.items()]
    assert re.findall(r"^\| `troupe (\w+)`", page("commands.md"), re.M) == list(main.COMMANDS)


@pytest.mark.parametrize("command", main.COMMANDS)
def test_every_flag_is_documented(command, capsys):
    with pytest.raises(SystemExit):
        main.main([command, "--help"])
    usage = capsys.readouterr().out.partition("\n\n")[0]
    [takes] = re.findall(rf"^\| `troupe {command}` \|(.*?) \| ", page("commands.md"), re.M)
    assert set(re.findall(r"--[\w-]+", takes)) == set(re.findall(r"--[\w-]+", usage))


def test_the_mandate_examples_are_valid():
    examples = re.findall(r"```yaml\n(.*?)```", page("mandates.md"), re.S)
    assert [
        PlatformSettings.model_validate(YAML(typ="safe").load(text)["troupe"]).admins != ()
        for text in examples
    ] == [True] * 3


def test_links_between_pages_lead_somewhere():
    links = [
        (source, target)
        for source in PAGES
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", source.read_text())
    ]
    assert len(links) > 30
    assert [(source.name, target) for source, target in links if not (source.parent / target).exists()] == []


def test_links_to_sections_lead_to_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (source.parent / page if page else source, anchor)
        for source in PAGES
        for page, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", source.read_text())
    ]
    assert len(links) > 30
    assert [(page.name, anchor) for page, anchor in links if anchor not in anchors(page)] == []


def test_the_table_of_guarantees_is_what_the_manifests_declare():
    for manifest in MANIFESTS.values():
        cells = [manifest.label, *("yes" if holds else "no" for holds in manifest.guarantees)]
        assert f"| {' | '.join(cells)} |" in page("wrapped.md")
