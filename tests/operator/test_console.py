"""Whom the console's server answers, and what its verdicts do."""

import socket

import httpx
import pytest
from hermes_troupe.actors.store import ledger
from hermes_troupe.runtime.admin.operations import console
from hermes_troupe.runtime.admin.operations.site import Refusal, Site
from support.serving import serving
from support.world import BEN, World


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "config.yaml").write_text("platforms: {slack: {extra: {troupe: {enabled_chats: C1}}}}")
    with serving("console", env={"HOME": str(home), "HERMES_HOME": str(home)}) as link:
        address, _, token = link.partition("/#token=")
        assert address.startswith("http://127.0.0.1:")
        with httpx.Client(
            base_url=address, headers={"authorization": f"Bearer {token}"}, trust_env=False, timeout=60
        ) as client:
            yield client


def test_it_reports_with_the_gateway_stopped(client):
    report = client.post("/api/overview", json={}, headers={"origin": str(client.base_url)}).json()["result"]
    assert (report["gateway"], report["connections"][0]["platform"]) == ("stopped", "slack")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"authorization": ""}, 401),
        ({"authorization": "Bearer guessed"}, 401),
        ({"authorization": "Bearer é".encode()}, 401),
        ({"host": "rebound.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_strangers_are_refused(client, headers, status):
    response = client.post("/api/overview", json={}, headers=headers)
    assert (response.status_code, list(response.json())) == (status, ["error"])


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/api/overview", b"{", 400),
        ("/api/overview", b"[]", 400),
        ("/api/overview", b" " * (2**20 + 1), 413),
        ("/api/decide", b'{"chat": "C1", "approval": "a", "approved": "false"}', 400),
        ("/api/settle_post", b'{"post": "abcd", "how": "maybe"}', 400),
        ("/api/conversation", b'{"chat": "C9"}', 409),
        ("/api/show_file", b'{"name": "../.env", "profile": "default"}', 409),
    ],
    ids=range(7),
)
def test_a_bad_request_gets_a_reason(client, path, body, status):
    response = client.post(path, content=body)
    assert response.status_code == status
    assert response.json()["error"]


def test_only_its_own_operations_are_offered(client):
    assert client.post("/api/backups.create", json={"destination": "x"}).status_code == 405


def test_the_page_may_load_and_run_nothing_foreign(client):
    policy = client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_a_taken_port_is_named(home):
    home.config.write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert home.troupe("console", "--port", port) == (
            1,
            f"troupe: cannot listen on port {port}: Address already in use\n",
        )


@pytest.fixture
async def parked(nursery, tmp_path, autojump_clock):
    async def wants_the_shell(asked):
        return str(asked.approved_result or await asked.call("terminal", command="ls"))

    world = await World(nursery, tmp_path).start(mandate={"ask_first": ["terminal"]})
    world.agent.script = wants_the_shell
    await world.ask(BEN, "list the files")
    [approval] = (await console.overview(world.site))["approvals"]
    return world, approval["id"]


@pytest.mark.parametrize("approved", [True, False])
async def test_a_verdict_counts_once_and_is_recorded_as_the_operators(parked, autojump_clock, approved):
    world, approval = parked
    await console.decide(world.site, "slack/C1", approval, approved)
    with pytest.raises(Refusal, match="no longer pending"):
        await console.decide(world.site, "slack/C1", approval, True)
    await world.settle()
    assert len(world.agent.effects) == approved
    [entry] = [entry for entry in await world.read(ledger.entries, 20) if entry["event"] == "approval"]
    assert (entry["requester"], entry["approver"]) == (BEN.id, "operator")


async def test_no_verdict_is_taken_without_a_gateway_or_after_expiry(parked, autojump_clock):
    world, approval = parked
    with pytest.raises(Refusal, match="Start the gateway"):
        await console.decide(Site(world.store, world.config), "slack/C1", approval, True)
    await world.settle(3600)
    with pytest.raises(Refusal, match="no longer pending"):
        await console.decide(world.site, "slack/C1", approval, True)
    assert not world.agent.effects
