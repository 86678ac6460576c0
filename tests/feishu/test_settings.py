import pytest
from hermes_troupe.platforms.feishu import connector, settings
from hermes_troupe.platforms.port import Message, NeedsOperator, Person, Setup

APP = {"FEISHU_APP_ID": "cli_1", "FEISHU_APP_SECRET": "secret"}
ADA = Person("ou_ada", aliases=("ada1",))
WEBHOOK = {"connection_mode": "webhook", "encrypt_key": "k"}


@pytest.mark.parametrize(
    ("setup", "url"),
    [
        (Setup(APP), "https://open.feishu.cn"),
        (Setup(APP | {"FEISHU_DOMAIN": " Lark "}), "https://open.larksuite.com"),
        (
            Setup({}, extra={"app_id": "cli_1", "app_secret": "s", "domain": "lark"}),
            "https://open.larksuite.com",
        ),
        (Setup(APP, "https://proxy.example/open-apis/"), "https://proxy.example"),
    ],
)
def test_the_domain_is_chosen(setup, url):
    assert settings.read(setup).base_url == url


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        ({"domain": "larksuite.com"}, "FEISHU_DOMAIN"),
        ({"connection_mode": "poll"}, "FEISHU_CONNECTION_MODE"),
        ({"connection_mode": "webhook"}, "FEISHU_ENCRYPT_KEY"),
        (WEBHOOK | {"webhook_port": "eighty"}, "FEISHU_WEBHOOK_PORT"),
        ({"group_policy": "opne"}, "FEISHU_GROUP_POLICY"),
        ({"group_rules": ["oc_1"]}, "group_rules"),
        ({"group_rules": {"oc_1": "open"}}, "group_rules.oc_1"),
        ({"group_rules": {"oc_1": {"policy": "opne"}}}, "group_rules.oc_1.policy"),
    ],
)
def test_a_bad_setting_is_named(extra, named):
    with pytest.raises(NeedsOperator, match=named):
        connector.build(Setup(APP, extra=extra), None)


def rule(**keys):
    return {"group_rules": {"oc_1": keys}}


@pytest.mark.parametrize(
    ("env", "extra", "message", "passes"),
    [
        ({}, {}, {"direct": True}, True),
        ({"ALLOWED_USERS": "ou_ben"}, {}, {"direct": True}, False),
        ({"ALLOWED_USERS": "ou_ben", "ALLOW_ALL_USERS": "true"}, {}, {"direct": True}, True),
        ({}, {}, {"mentions_us": True}, False),
        ({"ALLOWED_USERS": "ou_ben, ada1"}, {}, {"mentions_us": True}, True),
        ({"GROUP_POLICY": "open"}, {}, {"mentions_everyone": True}, False),
        ({"GROUP_POLICY": "open", "REQUIRE_MENTION": "false"}, {}, {}, True),
        ({"GROUP_POLICY": "open", "REQUIRE_MENTION": "false"}, {"require_mention": True}, {}, False),
        ({"GROUP_POLICY": "open"}, {"default_group_policy": "disabled"}, {"mentions_us": True}, False),
        ({}, rule(require_mention=False), {}, True),
        ({}, rule(policy="blacklist", blacklist=["ou_ada"]), {"mentions_us": True}, False),
        ({}, rule(policy="admin_only") | {"admins": ["ou_ada"]}, {"mentions_us": True}, True),
        ({"GROUP_POLICY": "open"}, {}, {"mentions_us": True, "author": Person("ou_b", kind="bot")}, False),
        ({"ALLOW_BOTS": "mentions"}, {}, {"mentions_us": True, "author": Person("ou_b", kind="bot")}, True),
    ],
)
def test_other_chats_follow_the_builtin_adapters_rules(env, extra, message, passes):
    built = connector.build(Setup(APP | {f"FEISHU_{k}": v for k, v in env.items()}, extra=extra), None)
    assert (
        built.is_for_hermes(Message("oc_1", "om_1", text="hi", at=0, **{"author": ADA, **message})) == passes
    )
