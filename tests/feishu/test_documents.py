import pytest
from hermes_troupe.platforms.feishu import scopes
from hermes_troupe.platforms.port import Person, Unavailable

URL = "https://acme.feishu.cn/docx/doxcnPlan"


@pytest.mark.parametrize(
    ("link", "collaborator", "kind", "is_read"),
    [
        ("closed", "ada", "member", True),
        ("closed", "chat", "member", True),
        ("closed", "ben", "member", False),
        ("tenant_readable", "ben", "member", True),
        ("tenant_readable", "ben", "guest", False),
        ("anyone_readable", "ben", "guest", True),
    ],
)
async def test_a_document_is_read_only_for_who_may_see_it(rig, link, collaborator, kind, is_read):
    rig.sim.scopes |= set(scopes.DOCUMENT_SCOPES)
    rig.sim.documents["doxcnPlan"] = ("We ship on Friday.", link, [getattr(rig, collaborator)])
    async with rig.connected() as connector:
        reading = connector.read_document(URL, rig.chat, Person(rig.ada, kind=kind))
        if is_read:
            assert await reading == "We ship on Friday."
        else:
            with pytest.raises(Unavailable, match="not shared with the asker"):
                await reading
    assert ("raw_content" in rig.sim.calls) == is_read


async def test_a_missing_scope_is_named(rig):
    rig.sim.documents["doxcnPlan"] = ("We ship on Friday.", "anyone_readable", [])
    async with rig.connected() as connector:
        with pytest.raises(Unavailable, match="scope"):
            await connector.read_document(URL, rig.chat, Person(rig.ada))


async def test_someone_known_by_open_id_alone_is_found_under_their_user_id(rig):
    rig.sim.scopes.add("contact:user.base:readonly")
    async with rig.connected() as connector:
        assert await connector.aliases_of(rig.ada) == ("ada",)
