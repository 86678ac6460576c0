"""What cannot be read or posted is named, and what Hermes posts is history like any other message."""

from hermes_troupe.platforms.port import Refused, Target, Unavailable
from hermes_troupe.runtime.admin.operations import deliveries, why
from support.world import ADA, BEN, Service


async def test_what_a_connector_could_not_read_is_named_to_the_model_and_the_operator(world):
    await world.start()
    posted = await world.say(BEN, "see this", unread=("a part of an unknown type",))
    await world.ask(ADA, "what did Ben post?", quotes=posted.id)
    await world.settle(5)
    assert "a part of an unknown type" in world.agent.asked[0].seen
    assert "a part of an unknown type" in str(await why.explain(world.site, "C1", posted.id))


async def test_a_refused_answer_is_followed_by_a_word_to_the_asker(world):
    await world.start()
    world.service.outcomes.append(Refused("the content rules stopped it"))
    asked = await world.ask(ADA, "what is Ben's address?")
    await world.settle(5)
    (word,) = world.texts
    assert "refused my answer" in word
    assert "the content rules stopped it" in str(await why.explain(world.site, "C1", asked.id))


async def test_a_report_that_hermes_posted_is_there_to_ask_about(world):
    await world.start()
    await deliveries.queue(world.tree, "slack", Target("C1"), "Backup report: volume vol-7 failed.")
    await world.settle(5)
    await world.ask(ADA, "which volume failed?")
    await world.settle(5)
    assert "vol-7" in world.agent.asked[0].seen


async def test_a_task_with_nothing_to_report_posts_nothing(world):
    await world.start()
    await world.call(
        ADA, "task_create", title="Check the feed", instructions="Check the feed", due="in 1 hour"
    )

    async def nothing_new(asked):
        return "Nothing new.\n\n[SILENT]"

    world.agent.script, before = nothing_new, list(world.texts)
    await world.skip(3700)
    await world.settle(5)
    assert "Check the feed" in world.agent.asked[-1].seen
    assert (len(world.agent.asked), world.texts) == (2, before)


class ServiceWithDocuments(Service):
    def is_document(self, url):
        return url.startswith("https://docs.test/")

    async def read_document(self, url, chat, asker):
        if asker.id != ADA.id:
            raise Unavailable("it is not shared with the asker")
        return "We ship on Friday."


async def test_a_linked_document_is_read_with_the_askers_rights(world):
    world.service = ServiceWithDocuments()
    await world.start()
    for person in (BEN, ADA):
        await world.ask(person, "when do we ship? https://docs.test/plan")
        await world.settle(5)
    refused, given = (asked.seen for asked in world.agent.asked)
    assert ("not shared with the asker" in refused, "on Friday" in refused) == (True, False)
    assert "We ship on Friday." in given
