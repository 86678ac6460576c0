import os
import socket
import sys
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import pytest
import trio
import trio.testing
from hermes_troupe.platforms.kit.http import open_client
from hermes_troupe.platforms.kit.mcp import stdio, wire
from hermes_troupe.platforms.kit.mcp.client import Client
from hermes_troupe.platforms.kit.mcp.streamable import Streamable
from hermes_troupe.platforms.kit.mcp.wire import NoAnswer, NotDelivered, Rejected
from hermes_troupe.platforms.port import NeedsOperator
from hermes_troupe.platforms.simulators.line_mcp import McpServer, Tool

HERE = Path(__file__).parent
AWKWARD = "上海 🎉 \u2028 \x85 \r\n data: x"


@asynccontextmanager
async def child():
    async with stdio.spawn([sys.executable, str(HERE / "child.py")], {"LANG": "C.UTF-8"}, HERE) as transport:
        yield Client(transport)


async def test_answers_find_their_callers_in_any_order_and_size():
    async def call(tool, text):
        results[tool] = await client.call(tool, {"text": text, "omitted": None})

    results = {}
    async with child() as client, trio.open_nursery() as calls:
        await client.version()
        calls.start_soon(call, "hold", AWKWARD * 50_000)
        await trio.testing.wait_all_tasks_blocked()
        await call("echo", "half \ud83d")
    assert results == {"echo": {"text": "half ?"}, "hold": {"text": AWKWARD * 50_000}}


async def test_a_late_answer_goes_to_nobody():
    async with child() as client:
        with pytest.raises(NoAnswer):
            await client.call("hold", {"n": 1}, deadline=0.1)
        assert [await client.call("echo", {"n": n}) for n in (2, 3)] == [{"n": 2}, {"n": 3}]


async def test_the_servers_own_request_is_answered_even_under_one_of_our_ids():
    async with child() as client:
        assert (await client.call("ping back", {}))["result"] == {}


async def test_errors_quote_nothing_that_the_server_said():
    async with child() as client:
        with pytest.raises(Rejected) as refusal:
            await client.call("fail", {})
        with pytest.raises(NoAnswer, match="malformed"):
            await client.call("garble", {})
    assert ("CANARY" in str(refusal.value), "CANARY" in refusal.value.detail) == (False, True)


async def test_a_crash_ends_the_block_and_later_calls_at_once():
    with pytest.raises(NoAnswer, match=r"status 3$"):
        async with child() as client:
            await client.call("crash", {})
    with pytest.raises(NotDelivered):
        await client.call("echo", {})


async def test_a_child_that_cannot_start_says_why():
    with pytest.raises(NoAnswer, match=r"status 1: ModuleNotFoundError: No module named 'absent'$"):
        async with stdio.spawn([sys.executable, "-c", "import absent"], {}, HERE) as transport:
            await Client(transport).version()


async def test_a_frozen_child_does_not_outlive_the_block():
    async with child() as client:
        pid = int((await client.version()).split()[1])
        with pytest.raises(NoAnswer):
            await client.call("freeze", {}, deadline=0.2)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


async def test_a_missing_program_is_named():
    with pytest.raises(NeedsOperator, match="no-such-program"):
        async with stdio.spawn(["no-such-program"], {}, HERE):
            pass


async def test_after_a_restart_calls_share_one_new_session_and_run_once():
    async def echo(text):
        return {"text": text}

    with McpServer({"echo": Tool(echo, {"text": "string"})}) as server:
        async with aclosing(Streamable(open_client({}), f"{server.url}/mcp")) as transport:
            client = Client(transport)
            assert await client.call("echo", {"text": AWKWARD}) == {"text": AWKWARD}
            server.drop_connections()
            async with trio.open_nursery() as calls:
                for text in "abc":
                    calls.start_soon(client.call, "echo", {"text": text})
            assert (len(server.calls), len(server.sessions)) == (4, 1)


async def test_a_refused_connection_means_that_nothing_ran():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"
        async with aclosing(Streamable(open_client({}), url)) as transport:
            with pytest.raises(NotDelivered, match="cannot connect"):
                await Client(transport).call("echo", {})


def test_events_may_span_lines_and_be_cut_short():
    stream = b': hello\r\n\r\nevent: message\r\ndata: {"a":\r\ndata:1}\r\n\r\ndata: {"cut": 1}'
    assert list(map(wire.decode, wire.events(stream))) == [{"a": 1}]
