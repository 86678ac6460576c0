import pytest
from hermes_troupe.platforms.feishu import scopes
from hermes_troupe.platforms.port import Person
from support.link import until


async def start_twice(rig):
    for run in (1, 2):
        rig.link.warnings["feishu_scopes"] = "not checked yet"
        async with rig.connected():
            await until(lambda: rig.link.warnings.get("feishu_scopes") != "not checked yet")
            await rig.hear()
            ups = rig.link.ups
            rig.sim.drop_connections()
            await until(lambda ups=ups: rig.link.ups > ups)
            await rig.hear()
        assert rig.sim.calls.count("scopes") == run


@pytest.mark.parametrize(
    ("scope", "verdict", "notices"), [("im:message.group_msg", "mismatch", 2), ("im:resource", "upgrade", 1)]
)
async def test_a_mismatch_is_told_at_each_start_and_an_upgrade_once(rig, scope, verdict, notices):
    rig.sim.scopes.remove(scope)
    await start_twice(rig)
    assert [scope in notice for notice in rig.link.told] == [True] * notices
    assert verdict in rig.link.warnings["feishu_scopes"]


async def test_a_whole_app_bothers_nobody(rig):
    assert rig.sim.scopes == set(scopes.batch_import()["scopes"]["tenant"])
    await start_twice(rig)
    assert (rig.link.told, rig.link.warnings) == ([], {})


async def test_a_failed_check_is_unknown_and_not_missing(rig):
    rig.sim.fail_next("scopes", 99991672)
    async with rig.connected():
        assert "unknown" in await until(lambda: rig.link.warnings.get("feishu_scopes"))
    assert not rig.link.told


def test_wider_scopes_will_do():
    granted = {"im:message", "im:message.group_msg", "im:message.p2p_msg", "im:chat"}
    assert list(scopes.lacking(scopes.REQUIRED_SCOPES | scopes.OPTIONAL_SCOPES, granted)) == ["im:resource"]


async def test_doctor_names_each_fault_and_opens_no_socket(rig):
    rig.sim.scopes -= {"im:message.group_msg", "im:resource"}
    rig.link.chats |= {"oc_left": [], "Sales team": []}
    connector = rig.build()
    findings = await connector.check()
    await connector.aclose()
    expected = [("ok", "ou_hermes"), ("error", "im:message.group_msg"), ("warning", "im:resource")]
    expected += [("error", "oc_left"), ("error", "Sales team")]
    assert [(f.level, word in f.what) for f, (_, word) in zip(findings, expected, strict=True)] == [
        (level, True) for level, _ in expected
    ]
    assert not rig.sim.connections


async def test_doctor_names_a_wrong_secret_without_showing_it(rig):
    connector = rig.build(env=rig.sim.env | {"FEISHU_APP_SECRET": "CANARY"})
    [finding] = await connector.check()
    await connector.aclose()
    assert (finding.level, "FEISHU_APP_SECRET" in finding.what, "CANARY" in finding.what) == (
        "error",
        True,
        False,
    )


async def test_chats_and_members_are_listed_past_the_first_page(rig):
    rig.sim.chats = [f"oc_{n}" for n in range(150)]
    connector = rig.build()
    assert list(await connector.list_chats()) == rig.sim.chats
    assert Person(rig.ben, "Ben") in await connector.list_members("oc_7")
    await connector.aclose()
