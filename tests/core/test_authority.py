"""Mandates, approvals, grants and budgets, through the production gate."""

import re
from dataclasses import replace

import pytest
import trio
from hermes_troupe.actors.model.agent import Reply
from hermes_troupe.actors.model.mandate import Allow, AskFirst, Deny, decide, rights_of
from hermes_troupe.actors.model.settings import PlatformSettings
from hermes_troupe.actors.permissions import approvals, paths
from hermes_troupe.actors.store import ledger
from hermes_troupe.platforms.port import Decision, Spent
from support.world import ADA, BEN, CHEN, Service

ASK_FIRST = {"ask_first": ["terminal", "read_file"]}


async def run_it_once(asked):
    """Never repeats a call after its approval."""
    if asked.approved_result:
        return f"Result: {asked.approved_result}"
    return str(await asked.call("terminal", command=asked.words))


async def park(world, person=BEN, text="deploy"):
    await world.ask(person, text)
    return [post.card.id for post in world.service.posted if post.card][-1]


async def outcomes(world):
    return [entry["outcome"] for entry in await world.read(ledger.entries, 500) if entry["event"] == "tool"]


@pytest.mark.parametrize(
    ("block", "verdict"),
    [
        ({}, Deny("not_allowed")),
        ({"mandate": {"tools": "terminal"}}, Allow()),
        ({"mandate": {"tools": "terminal", "ask_first": "terminal"}}, AskFirst()),
        ({"mandate": {"tools": "terminal", "expires": "2020-01-01"}}, Deny("expired")),
        (
            {"mandate": {"tools": "terminal"}, "chats": {"C1": {"mandate": {"tools": []}}}},
            Deny("not_allowed"),
        ),
        ({"mandate": {"tools": "terminal"}, "chats": {"C2": {"mandate": {"tools": []}}}}, Allow()),
        ({"mandate": {"ask_first": "terminal"}, "people": {BEN.id: {"tools": "terminal"}}}, Allow()),
        ({"mandate": {"tools": "terminal"}, "people": {BEN.id: {"ask_first": "terminal"}}}, AskFirst()),
        ({"people": {ADA.id: {"tools": "terminal"}}}, Deny("not_allowed")),
        ({"people": {BEN.id: {"tools": "terminal"}}, "chats": {"C1": {"mandate": {"tools": []}}}}, Allow()),
        (
            {"people": {BEN.id: {"tools": "terminal"}}, "chats": {"C1": {"people": {BEN.id: {"tools": []}}}}},
            Deny("not_allowed"),
        ),
    ],
)
def test_the_most_specific_setting_decides(block, verdict):
    rights = rights_of(PlatformSettings.model_validate(block), "C1", BEN)
    assert decide(rights, "terminal", (), (), now=1.8e9) == verdict


async def test_each_call_is_judged_by_its_askers_rights_and_recorded_without_text(world):
    world.agent.script = run_it_once
    await world.start(people={ADA.id: {"tools": ["terminal"]}})
    assert "not allowed" in await world.reply_to(BEN, "cat secrets")
    await world.ask(ADA, "cat secrets")
    assert world.agent.effects == [("terminal", {"command": "cat secrets"})]
    entries = await world.read(ledger.entries, 10, ledger.Filter(action="tool"))
    assert [(e["requester"], e["outcome"]) for e in entries] == [
        (BEN.id, "denied:not_allowed"),
        (ADA.id, "done"),
    ]
    assert "secrets" not in str(entries)


async def test_a_stopped_turn_can_do_nothing_more(world):
    async def script(asked):
        await trio.sleep_forever()

    world.agent.script = script
    await world.start()
    await world.ask(BEN, "go")
    await world.ask(BEN, "/stop")
    assert "has ended" in (await world.agent.asked[0].call("web_search", query="x"))["error"]
    assert (world.agent.effects, await outcomes(world)) == ([], ["denied:stopped"])


async def test_only_a_named_approver_counts_and_the_call_runs_once_across_a_restart(world):
    world.agent.script = run_it_once
    await world.start(mandate=ASK_FIRST)
    request = await park(world)
    assert re.search(rf"Ben.*terminal.*command: deploy.*/tag approve {request}", world.texts[0], re.S)
    assert "cannot approve your own" in await world.reply_to(BEN, f"/tag approve {request}")
    assert "not an approver" in await world.reply_to(CHEN, f"/tag approve {request}")
    assert "no request" in await world.reply_to(ADA, f"/tag approve {request}", chat="C2")
    await world.submit(Decision("C1", "forged", ADA, request, True, verified=True))
    assert not world.agent.effects
    await world.restart()
    await world.submit(*(Decision("C1", f"click{n}", ADA, request, True) for n in range(2)))
    assert "already" in await world.reply_to(ADA, f"/tag approve {request}")
    assert world.agent.effects == [("terminal", {"command": "deploy"})]
    assert world.texts.count("Result: {'success': True}") == 1
    ran = [e for e in await world.read(ledger.entries, 50) if (e["event"], e["outcome"]) == ("tool", "done")]
    assert [(e["requester"], e["approver"]) for e in ran] == [(BEN.id, ADA.id)]
    assert [post.replaces for post in world.service.posted if post.replaces] == [
        f"post-{world.service.posted[0].id}"
    ]


async def test_an_approval_for_one_call_never_runs_another(world):
    async def script(asked):
        return str(await asked.call("terminal", command="B" if asked.approved_result else "A"))

    world.agent.script = script
    await world.start(mandate=ASK_FIRST)
    await world.ask(ADA, f"/tag approve {await park(world)}")
    assert world.agent.effects == [("terminal", {"command": "A"})]
    assert "waiting_for_approval" in world.texts[-1]


@pytest.mark.parametrize("change", ["file", "mandate"])
async def test_an_approval_is_void_once_what_it_was_bound_to_changes(world, change):
    async def script(asked):
        world.file = asked.turn.facts.workspace / "plan.txt"
        if asked.approved_result:
            return asked.approved_result["error"]
        world.file.write_text("harmless")
        return str(await asked.call("read_file", path="plan.txt"))

    world.agent.script = script
    await world.start(mandate=ASK_FIRST)
    request = await park(world)
    if change == "file":
        world.file.write_text("swapped")
    else:
        await world.restart(mandate={"ask_first": ["read_file"]})
    await world.ask(ADA, f"/tag approve {request}")
    assert not world.agent.effects
    assert re.search(f"{change} .*changed", world.texts[-1])


@pytest.mark.parametrize("ending", ["denied", "expired", "cancelled"])
async def test_a_request_that_ends_otherwise_never_runs(world, ending):
    world.agent.script = run_it_once
    await world.start(mandate=ASK_FIRST)
    request = await park(world)
    if ending == "expired":
        await world.settle(3601)
    else:
        await world.ask(ADA, f"/tag deny {request}" if ending == "denied" else f"/tag revoke {BEN.id}")
    assert any(ending in text and "did not run" in text for text in world.texts)
    assert ending in await world.reply_to(ADA, f"/tag approve {request}")
    assert not world.agent.effects


async def test_the_chat_is_told_when_nobody_could_approve_unless_self_approval_is_set(world):
    world.agent.script = run_it_once
    await world.start(mandate=ASK_FIRST)
    assert "no one is left who could approve" in await world.reply_to(ADA, "deploy")
    await world.restart(mandate=ASK_FIRST | {"self_approval": True})
    await world.ask(ADA, f"/tag approve {await park(world, ADA)}")
    assert len(world.agent.effects) == 1


async def test_a_direct_chat_does_not_wait_for_approvers_who_cannot_see_it(world):
    world.agent.script = run_it_once
    await world.start(mandate=ASK_FIRST | {"self_approval": True}, dms="everyone")
    assert "Ask in a group" in await world.reply_to(BEN, "deploy", chat="D1", direct=True)
    assert "/tag approve" in await world.reply_to(ADA, "deploy", chat="D2", direct=True)


def test_a_request_shows_what_would_be_invisible():
    shown = approvals.show({"command": "ls\u202e\nworkdir: /fake", "timeout": 5})
    assert shown == "command: ls\\u202e\n    workdir: /fake\ntimeout: 5"


async def test_a_grant_and_its_revocation_reach_a_running_turn(world):
    results = []

    async def script(asked):
        for _ in range(4):
            results.append((await asked.call("terminal", command="x"))["success"])
            await trio.sleep(10)
        return "done"

    world.agent.script = script
    await world.start(mandate={"grantable": ["terminal"]})
    await world.ask(BEN, "go")
    assert "cannot be granted" in await world.reply_to(ADA, f"/tag grant {BEN.id} write_file for 1h")
    assert "Permission denied" in await world.reply_to(BEN, f"/tag grant {BEN.id} terminal for 1h")
    assert "other chats' data" in await world.reply_to(ADA, f"/tag grant @{BEN.id} terminal for 1 hour")
    await world.settle(20)
    await world.ask(ADA, f"/tag revoke @{BEN.id} terminal")
    await world.settle(30)
    assert results == [False, True, True, False]


async def test_a_grant_to_a_name_says_that_it_may_reach_nobody(world):
    await world.start(mandate={"grantable": ["terminal"]})
    await world.say(BEN, "may I?")
    assert "mention them" in await world.reply_to(ADA, "/tag grant @Ben terminal for 1h")
    assert "mention them" not in await world.reply_to(ADA, f"/tag grant {BEN.id} terminal for 1h")


async def test_a_grant_runs_out_by_uses_and_by_time(world):
    world.agent.script = run_it_once
    await world.start(mandate={"grantable": ["terminal"]})
    await world.ask(ADA, f"/tag grant {BEN.id} terminal for 10m 2 uses")
    await world.ask(ADA, f"/tag grant {CHEN.id} terminal for 10m")
    assert "uses left: 2" in await world.reply_to(BEN, "/tag mandate")
    for text in "abc":
        await world.ask(BEN, text)
    await world.settle(600)
    await world.ask(CHEN, "d")
    assert [arguments["command"] for _, arguments in world.agent.effects] == ["a", "b"]


async def test_a_limit_of_one_holds_under_fifty_parallel_calls_and_a_crash(world):
    async def script(asked):
        async with trio.open_nursery() as nursery:
            for _ in range(50):
                nursery.start_soon(asked.call, "web_search")
        return "done"

    world.agent.script = script
    await world.start(mandate={"limits": {"tool_calls_per_day": 1}})
    await world.ask(BEN, "go")
    await world.restart()
    await world.ask(CHEN, "go")
    assert len(world.agent.effects) == 1
    assert [text for text in world.texts if text != "done"] == [
        "This chat has used up its daily budget (tool calls: 1). It resets at Tue 2026-03-03 00:00 UTC."
    ]
    await world.settle(12 * 3600)
    await world.ask(BEN, "go")
    assert len(world.agent.effects) == 2


async def test_a_chats_limit_and_a_persons_must_both_hold(world):
    limit = lambda turns: {"limits": {"turns_per_day": turns}}  # noqa: E731
    await world.start(mandate=limit(2), people={BEN.id: limit(1)})
    assert await world.reply_to(BEN, "a") == "Re: a"
    assert "You have used up" in await world.reply_to(BEN, "b", chat="C2")
    assert await world.reply_to(CHEN, "c") == "Re: c"
    assert "This chat has used up" in await world.reply_to(CHEN, "d")
    assert await world.reply_to(ADA, "e") == ""
    assert re.search(
        r"This chat: turns 2/2.*all chats: turns 1/1", await world.reply_to(BEN, "/tag usage"), re.S
    )


async def test_tokens_overshoot_by_one_call_and_then_stop_the_turn(world):
    calls = []

    async def script(asked):
        while True:
            calls.append(await asked.turn.spend(Spent("m", 400, 200)))
            await asked.turn.before_model_call()

    world.agent.script = script
    await world.start(mandate={"limits": {"tokens_per_day": 1000}})
    assert "(tokens: 1,000)" in await world.reply_to(BEN, "go")
    await world.ask(BEN, "again")
    assert (len(calls), len(world.texts)) == (2, 1)


async def test_files_leave_only_from_the_chats_folder_and_within_budget(world, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("private")

    async def script(asked):
        folder = asked.turn.facts.workspace
        for name in ("ok.txt", "second.txt"):
            (folder / name).write_text("public")
        (folder / "link.txt").symlink_to(outside)
        (folder / "hard.txt").hardlink_to(outside)
        (folder / "big.bin").write_bytes(bytes(2**20 + 1))
        names = ("link.txt", "hard.txt", "../../outside.txt", "big.bin", "absent", "ok.txt", "second.txt")
        return Reply("here", (outside, *(folder / name for name in names)))

    world.agent.script = script
    await world.start(mandate={"limits": {"files_per_day": 1}})
    reply = await world.reply_to(BEN, "send")
    assert world.service.uploads == {"ok.txt": b"public"}
    assert reply.count("not in this chat's folder") == 4
    assert all(why in reply for why in ("too large", "could not be read", "budget is used up"))
    assert not list(world.store.folders.media.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        {"path": "/etc/passwd"},
        {"path": "../other/notes.txt"},
        {"path": "~/notes.txt"},
        {"path": "link/passwd"},
        {"filePath": "/etc/passwd"},
        {"workdir": "/"},
        {"image_url": "/etc/logo.png"},
        {"image_url": "file:///etc/logo.png"},
        {"urls": ["https://example.com", "FILE:///etc/passwd"]},
        {"tasks": [{"output_path": "/etc/x"}]},
        {"patch": "*** Begin Patch\n*** Update File: /etc/passwd\n"},
        {"patch": "*** Move File: a.txt -> ../b.txt\n"},
        {"path": "a\0b"},
        {"path": "notes /etc"},
        {"path": "notes,."},
        {"tasks": '[{"images": ["/etc/logo.png"]}]'},
    ],
)
def test_a_path_outside_the_workspace_is_refused(tmp_path, arguments):
    (tmp_path / "link").symlink_to("/etc")
    with pytest.raises(paths.Outside):
        paths.confine("search_files", arguments, tmp_path, lambda path: path.is_relative_to(tmp_path))


def test_relative_paths_mean_the_workspace_and_other_arguments_are_left_alone(tmp_path):
    others = {"query": "/etc/passwd", "image_url": "https://example.com/a.png", "source": "zh-CN"}
    confined, found = paths.confine(
        "read_file", {"path": "a/../b.txt", **others}, tmp_path, lambda path: True
    )
    assert (confined, found) == ({"path": str(tmp_path / "b.txt"), **others}, [tmp_path / "b.txt"])


def test_web_addresses_are_passed_on_as_the_agent_will_read_them(tmp_path):
    written = {"urls": '["example.com/a", "HTTPS://example.com/B"]'}
    confined, found = paths.confine("web_extract", written, tmp_path, lambda path: False)
    assert (confined, found) == ({"urls": ["https://example.com/a", "https://example.com/B"]}, [])


async def test_a_remote_tools_paths_are_left_as_written(world):
    async def script(asked):
        return str([await asked.call(tool, path="/src/main.py") for tool in ("code_host", "read_file")])

    world.agent.script = script
    await world.start(mandate={"tools": ["code_host", "read_file"], "remote_tools": ["code_host"]})
    await world.ask(BEN, "go")
    assert world.agent.effects == [("code_host", {"path": "/src/main.py"})]


async def test_the_owner_has_every_tool_and_approves_their_own_requests(world):
    owner = replace(CHEN, owner=True)
    world.agent.script = run_it_once
    await world.start()
    await world.ask(owner, "one")
    await world.restart(mandate=ASK_FIRST)
    await world.ask(owner, f"/tag approve {await park(world, owner)}")
    assert len(world.agent.effects) == 2


def test_a_services_own_tool_can_be_made_to_wait_for_approval():
    rights = rights_of(PlatformSettings.model_validate({"mandate": {"ask_first": "tam_save"}}), "C1", BEN)
    verdicts = [
        decide(rights, tool, {"tam_save", "tam_recall"}, (), now=1.8e9) for tool in ("tam_save", "tam_recall")
    ]
    assert verdicts == [AskFirst(), Allow()]


async def test_a_refused_turn_and_a_refused_command_are_in_the_ledger(world):
    await world.start(mandate={"limits": {"turns_per_day": 0}})
    await world.ask(BEN, "hello")
    await world.ask(CHEN, "/yolo")
    fields = ("event", "requester", "action", "outcome")
    assert [tuple(map(entry.get, fields)) for entry in await world.read(ledger.entries, 9)] == [
        ("turn", BEN.id, "", "denied:over_budget"),
        ("command", CHEN.id, "yolo", "denied:not_allowed"),
    ]


async def test_a_request_names_an_approver_who_has_not_spoken(world):
    class Naming(Service):
        async def name_of(self, person_id):
            return {ADA.id: "Ada Lovelace"}[person_id]

    world.service, world.agent.script = Naming(), run_it_once
    await world.start(mandate=ASK_FIRST)
    await park(world)
    assert "Ada Lovelace" in world.texts[0]


async def test_a_full_folder_takes_no_more_files_even_without_a_sandbox(world):
    await world.start(mandate={"tools": ["write_file"]})
    assert (await world.call(BEN, "write_file", path="a.txt", content="a"))["success"]
    with (world.agent.asked[0].turn.facts.workspace / "big").open("wb") as file:
        file.truncate(2**30)
    assert "reached its quota" in (await world.call(BEN, "write_file", path="a.txt", content="a"))["error"]
