"""Config as people really write it."""

import pytest
from hermes_troupe.runtime.core.config import BadConfig, interpret, read

CLEAN = "enabled_chats: [C1], admins: ['123']"


def load(home, block, prefix="", newline="\n", env=""):
    text = f"{prefix}platforms:\n  slack:\n    extra:\n      troupe: {{{block}}}\n"
    (home / "config.yaml").write_bytes(text.replace("\n", newline).encode())
    (home / ".env").write_bytes(f"{prefix}{env}".encode())
    return read(home).platforms["slack"]


@pytest.mark.parametrize(
    ("block", "options"),
    [
        ("enabled_chats: C1, admins: 123", {}),
        ("enabled_chats: [' C1 '], admins: [123], mode: ' Active'", {}),
        (f"{CLEAN}, dms: , mandate: , people: , chats: , triggers: ", {}),
        (CLEAN, {"prefix": "\ufeff", "newline": "\r\n"}),
        ("enabled_chats: ['${CHAT}'], admins: 123", {"env": "CHAT=C1\r\n", "prefix": "\ufeff"}),
    ],
)
def test_untidy_files_mean_the_same_as_a_clean_one(tmp_path, block, options):
    assert (
        load(tmp_path, block, **options).policy.settings.model_dump()
        == load(tmp_path, CLEAN).policy.settings.model_dump()
    )


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("enabled_chat: [C1]", "troupe.enabled_chat is not a setting; did you mean enabled_chats?"),
        ("admins: [U1]", "troupe.enabled_chats is missing"),
        ("enabled_chats: 'C1, C2'", "enabled_chats.0: 'C1, C2' is not one id"),
        ("enabled_chats: [1.5]", "enabled_chats.0: Input should be a valid string"),
        (f"{CLEAN}, tools: [terminal]", "troupe.tools is not a setting there; it belongs under mandate"),
        (f"{CLEAN}, mandate: {{limits: {{turn_per_day: 1}}}}", "did you mean turns_per_day?"),
        (
            f"{CLEAN}, people: {{U1: {{askfirst: [terminal]}}}}",
            "U1.askfirst is not a setting; did you mean ask_first?",
        ),
        (f"{CLEAN}, moed: observe", "troupe.moed is not a setting; did you mean mode?"),
        (f"{CLEAN}, mandate: {{expires: 01/02/2030}}", "expires: write '01/02/2030' year first"),
        (f"{CLEAN}, mandate: {{ask_first: [memory]}}", "ask_first: memory is always on"),
        (f"{CLEAN}, mode: off", "mode: Input should be 'active' or 'observe'"),
        (f"{CLEAN}, tier0_ttl_seconds: -1", "tier0_ttl_seconds: Input should be greater than 0"),
        (f"{CLEAN}, base_url: slack.example", "base_url: String should match"),
    ],
)
def test_a_mistake_keeps_the_platform_claimed_and_names_the_key(tmp_path, block, message):
    problem = load(tmp_path, block)
    assert isinstance(problem, BadConfig)
    assert message in str(problem)


def test_ids_with_a_colon_or_a_leading_zero_need_no_quotes(tmp_path):
    settings = load(
        tmp_path, "enabled_chats: [line:c1], admins: [0123, 83, 089], people: {017: }"
    ).policy.settings
    assert (settings.enabled_chats, settings.admins) == (("line:c1",), ("0123", "83", "089"))
    assert list(settings.people) == ["017"]
    as_hermes_reads_it = {
        "platforms": {"slack": {"extra": {"troupe": {"dms": [], "admins": [83, 83, "089"]}}}}
    }
    assert (
        interpret(tmp_path, as_hermes_reads_it).platforms["slack"].policy.settings.admins == settings.admins
    )


@pytest.mark.parametrize("written", ["2030-01-31", "20300131", "'2030-01-31 '", "2030-01-31T08:00+08:00"])
def test_a_date_means_that_day(tmp_path, written):
    mandate = load(tmp_path, f"{CLEAN}, mandate: {{expires: {written}}}").policy.settings.mandate
    assert mandate.expires.timestamp() == 1896048000


def test_a_day_that_does_not_exist_is_no_crash(tmp_path):
    with pytest.raises(BadConfig, match="month must be in"):
        load(tmp_path, "mandate: {expires: 2030-31-01}")


def test_a_file_that_is_not_yaml_is_named_with_its_line(tmp_path):
    with pytest.raises(BadConfig, match=r"(?s)config\.yaml cannot be read.*line 4"):
        load(tmp_path, "enabled_chats: [C1")


def test_a_chat_overrides_key_by_key_and_lists_replace(tmp_path):
    block = (
        CLEAN + ", triggers: {reply: true, prefixes: a}, chats: {C1: {admins: U9, triggers: {prefixes: b}}}"
    )
    chat = load(tmp_path, block).policy.of("C1")
    assert (chat.admins, chat.triggers.reply, chat.triggers.prefixes) == (("U9",), True, ("b",))


def test_settings_that_open_the_seal_are_called_out(tmp_path):
    assert not load(tmp_path, CLEAN).notes
    opened = load(
        tmp_path, f"{CLEAN}, people: {{U1: {{ask_first: terminal}}}}", env="SLACK_ALLOW_ALL_USERS=true"
    )
    assert set(opened.notes) == {"seal:tools", "seal:allowlist"}


def test_only_platforms_with_a_block_are_claimed(tmp_path):
    (tmp_path / "config.yaml").write_text("platforms: {slack: {enabled: true}, feishu: {extra: {troupe: }}}")
    assert list(read(tmp_path).platforms) == ["feishu"]


def test_a_misspelt_key_of_the_platforms_own_gets_a_suggestion(tmp_path):
    raw = {"platforms": {"line_user": {"extra": {"troupe": {"self_idd": "x"}}}}}
    assert "self_id?" in str(interpret(tmp_path, raw).platforms["line_user"]).replace("`", "")
