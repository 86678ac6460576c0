"""hermes-tag's config blocks, as its users have them."""

import pytest
from hermes_troupe.runtime.core.config import BadConfig, interpret

PLATFORMS = ("slack", "feishu", "dingtalk")
BLOCK = {
    "enabled": True,
    "enabled_chats": ["chat1"],
    "admins": ["admin1"],
    "db_path": "my data/tag.sqlite3",
    "media_cache_dir": "media",
    "granted_scopes": ["im:message.group_msg"],
    "tier0_context_enabled": False,
    "tier0_ttl_seconds": 600,
    "tier0_max_count": 0,
    "tier1_max_count": 7,
    "tier1_pending_ttl_seconds": 3600,
    "max_context_chars": 2000,
    "max_reply_media_items": 2,
    "max_reply_media_bytes": 1000,
    "encryption_posture": "plaintext-db-on-local-disk",
    "bot_open_id": "",
    "bot_app_id": "cli_1",
    "require_mention": False,
}
PLACES = {
    "platform": lambda name, block: {"platforms": {name: {f"{name}_tag": block}}},
    "extra": lambda name, block: {"platforms": {name: {"extra": {f"{name}_tag": block}}}},
    "top": lambda name, block: {"extra": {f"{name}_tag": block}},
}


@pytest.fixture
def read(tmp_path):
    return lambda raw, name="slack": interpret(tmp_path, raw).platforms.get(name)


@pytest.mark.parametrize("name", PLATFORMS)
@pytest.mark.parametrize("place", PLACES)
def test_a_block_works_in_each_place_unless_it_is_switched_off(read, tmp_path, name, place):
    assert "hermes-tag:import" not in read(PLACES[place](name, BLOCK), name).notes
    (tmp_path / "my data").mkdir()
    (tmp_path / "my data/tag.sqlite3").touch()
    config = read(PLACES[place](name, BLOCK), name)
    settings = config.policy.settings
    assert (settings.enabled_chats, settings.admins) == (("chat1",), ("admin1",))
    assert (settings.tier0_ttl_seconds, settings.tier0_max_count, settings.tier1_max_count) == (600, 500, 7)
    assert (settings.tier0_context_enabled, config.setup.extra["require_mention"]) == (False, True)
    assert set(config.notes) == {"hermes-tag:import", "hermes-tag:tools"}
    assert f"'my data/tag.sqlite3' --platform {name}" in config.notes["hermes-tag:import"]
    for off in (BLOCK | {"enabled": False}, {"enabled_chats": ["chat1"]}):
        assert read(PLACES[place](name, off), name) is None


@pytest.mark.parametrize(
    ("name", "keys", "shown", "noted"),
    [
        ("feishu", {}, False, True),
        ("feishu", {"granted_scopes": ["im:resource"]}, False, True),
        ("feishu", {"granted_scopes": ["im:message.group_msg"]}, True, False),
        ("feishu", {"tier0_context_enabled": True}, True, False),
        ("feishu", {"tier0_context_enabled": False}, False, False),
        ("slack", {}, True, False),
    ],
)
def test_granted_scopes_decides_feishus_context_as_before_and_a_note_says_so(read, name, keys, shown, noted):
    config = read(PLACES["extra"](name, {"enabled": True, "enabled_chats": ["chat1"], **keys}), name)
    assert config.policy.settings.tier0_context_enabled is shown
    assert ("granted_scopes" in config.notes.get("hermes-tag:context", "")) is noted


def test_the_top_level_block_wins_whole(read):
    top = PLACES["top"]("slack", {"enabled": True, "enabled_chats": ["top"]})
    settings = read(PLACES["extra"]("slack", BLOCK) | top).policy.settings
    assert (settings.enabled_chats, settings.admins) == (("top",), ())


def test_a_block_may_carry_our_keys(read):
    config = read(PLACES["extra"]("slack", BLOCK | {"mandate": {"ask_first": ["terminal"]}}))
    assert config.policy.settings.mandate.ask_first == ("terminal",)
    assert "hermes-tag:tools" not in config.notes


def test_a_stray_key_is_ignored_as_before_but_named(read):
    assert (
        "comment" in read(PLACES["extra"]("slack", BLOCK | {"comment": "pilot"})).notes["hermes-tag:ignored"]
    )


@pytest.mark.parametrize("key", ["enabeld_chats", "mod", "mandates", "tools"])
def test_a_near_miss_of_a_setting_stops_the_platform(read, key):
    problem = read(PLACES["extra"]("slack", BLOCK | {key: "x"}))
    assert isinstance(problem, BadConfig)
    assert key in str(problem)
