"""The aTalk connector beside the official SDK, against the simulator: `python bench/atalk.py`. Linux only.

Each client runs in a process of its own, so neither the simulator nor the other client is in its figures.
"""

import asyncio
import json
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

# This file would hide the SDK, which has the same name.
if __name__ == "__main__":
    sys.path.pop(0)

import atalk
import psutil
import trio
from hermes_troupe.actors.store import state
from hermes_troupe.actors.store.database import Store
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.atalk.connector import build
from hermes_troupe.platforms.atalk.descriptors import Descriptor
from hermes_troupe.platforms.atalk.routes import FileHandle
from hermes_troupe.platforms.port import MAX_FILE_BYTES, File, Post, Sent, Setup, Target
from hermes_troupe.platforms.simulators.atalk import ATalkSimulator
from hermes_troupe.platforms.simulators.atalk_people import seal_file
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.platforms.simulators.model import ScriptedModel
from hermes_troupe.runtime.admin.throwaway import Gateway

RUNS = 3
TASKS = 100
HISTORIES = (0, 1_000, 10_000)


@contextmanager
def measured(results):
    """Appends CPU seconds, all threads included, and the rise of the peak resident size in MB."""

    def megabytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    Path("/proc/self/clear_refs").write_text("5")
    resident, started = megabytes("VmRSS"), time.process_time()
    yield
    results.append((time.process_time() - started, megabytes("VmHWM") - resident))


class StateLink:
    """The real store, with no conversations behind it."""

    now = staticmethod(time.time)

    def __init__(self, store):
        self._store = store

    async def load(self, prefix):
        return await self._store.run(state.load, "atalk", prefix)

    async def save(self, rows, keep_for=None):
        await self._store.run(state.save, "atalk", rows, keep_for)

    def warn(self, code, text):
        assert text is None, text


@asynccontextmanager
async def our_client(job):
    with tempfile.TemporaryDirectory() as home, Store(Folders(Path(home))) as store:
        connector = build(Setup({"ATALK_CREDENTIAL_PATH": job["credential"]}, job["url"]), StateLink(store))
        assert (await connector.check())[-1].level == "ok"
        yield connector
        await connector.aclose()


async def ours(job):
    results = []
    async with our_client(job) as connector:
        if job["what"] == "upload":
            file = File(Path(job["file"]), "big.bin", "application/octet-stream", "file", MAX_FILE_BYTES)
            with measured(results):
                outcome = await connector.send(
                    Post(uuid.uuid4().hex, Target(f"task:{job['task']}"), file=file)
                )
            assert isinstance(outcome, Sent), outcome
        elif job["what"] == "download":
            descriptor = Descriptor.parse(job["descriptor"])
            with measured(results), open(job["copy"], "wb") as copy:
                attachment = descriptor.as_attachment(str(FileHandle(descriptor=descriptor)))
                await connector.download(attachment, trio.wrap_file(copy).write)
                os.fsync(copy.fileno())
        else:
            for _ in range(2):
                with measured(results):
                    async with trio.open_nursery() as jobs:
                        assert await connector.poller.sweep(jobs) == TASKS
    return results[-1]


@asynccontextmanager
async def sdk_client(job):
    # Stock, the SDK rejects a commitment as aTalk's apps sign it.
    stock = atalk.workrooms.verify_signed
    atalk.workrooms.verify_signed = lambda value, field, key: stock(
        {**value["commitment"], field: value[field]} if "commitment" in value else value, field, key
    )
    agent = atalk.Agent(
        base_url=job["url"], credential_path=job["credential"], runtime_state_path=job["sidecar"]
    )
    agent.on_message(lambda message: None)
    yield agent
    await agent.stop()


async def sdk(job):
    results = []
    async with sdk_client(job) as agent:
        await agent.start()
        await asyncio.sleep(0.5)
        with measured(results):
            if job["what"] == "upload":
                place = {
                    "workroomId": job["task"],
                    "threadId": job["thread"],
                    "operationId": str(uuid.uuid4()),
                }
                result = await agent.workrooms.submit_file_mandated({**place, "filePath": job["file"]})
                assert result["status"] == "executed", result
            elif job["what"] == "download":
                await agent.workrooms.save_attachment_to(job["descriptor"], job["copy"])
            else:
                # As atalk-hermes does it: the list, then a poll of each Task.
                for task in (await agent.workrooms.list(limit=200))["workrooms"]:
                    await agent.workrooms.poll(task["workroom"]["id"], lambda event: None)
    return results[0]


async def sdk_receiving(job):
    results, heard = [], []
    async with sdk_client(job) as agent:
        agent.on_message(heard.append)
        with measured(results):
            await agent.start()
            while len(heard) < job["count"] or json.loads(Path(job["sidecar"]).read_text())["inbox"]:
                await asyncio.sleep(0.5)
    return results[0]


def run_client(client, job):
    return trio.run(client, job) if client is ours else asyncio.run(client(job))


def in_own_process(client, sim, folder, **job):
    job |= {"url": sim.url, "credential": str(sim.credential_path), "sidecar": str(folder / "sidecar.json")}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(run_client, client, job).result()


def compare(label, sim, folder, check=lambda: None, **job):
    runs = {ours: [], sdk: []}
    for client in [ours, sdk] * RUNS:
        runs[client].append(in_own_process(client, sim, folder, **job))
        check()
    (our_cpu, our_peak), (sdk_cpu, sdk_peak) = (
        (statistics.median(cpu for cpu, _ in results), max(peak for _, peak in results))
        for results in runs.values()
    )
    print(
        f"{label:26} CPU {our_cpu * 1000:6.0f} ms, SDK {sdk_cpu * 1000:6.0f} ms, "
        f"ratio {our_cpu / sdk_cpu:.3f}; extra memory {our_peak:.1f} MB, SDK {sdk_peak:.1f} MB"
    )
    return our_cpu / sdk_cpu, our_peak


def files(folder):
    data, file, copy = os.urandom(MAX_FILE_BYTES), folder / "big.bin", folder / "copy.bin"
    file.write_bytes(data)

    def uploaded():
        assert sim.posted.pop().file.data == data
        sim.blobs.clear()

    def downloaded():
        assert copy.read_bytes() == data
        copy.unlink()

    with ATalkSimulator(tasks=1) as sim:
        task = sim.task(sim.chats[0])
        place = {"file": str(file), "task": task.id, "thread": task.thread}
        up = compare("100 MiB file, out", sim, folder, uploaded, what="upload", **place)
        source = {"descriptor": seal_file(Upload("big.bin", "x/y", data), sim.blobs), "copy": str(copy)}
        down = compare("100 MiB file, in", sim, folder, downloaded, what="download", **source)
    return all(ratio <= 1.2 and peak < 16 for ratio, peak in (up, down))


def sweep(folder):
    with ATalkSimulator(tasks=TASKS) as sim:
        return compare(f"idle sweep of {TASKS} Tasks", sim, folder, what="sweep")[0] <= 0.1


def say(sim, count):
    for _ in range(count):
        sim.say(sim.dm(sim.people["Ada"]), sim.people["Ada"], "Where is the report?")


def our_cost_per_message(batch=300):
    """A whole gateway, in observe mode so that no model turn hides the cost of taking a message in."""
    with ATalkSimulator(tasks=0) as sim, ScriptedModel() as model:
        block = {"atalk": {**sim.settings, "mode": "observe"}}
        with Gateway(model.base_url, block, credentials=sim.env) as gateway:
            gateway.start()
            process = psutil.Process(gateway.process.pid)

            def cpu_for(count):
                before = sum(process.cpu_times()[:2])
                say(sim, count)
                while len(sim.states) < len(sim.envelopes):
                    assert gateway.process.poll() is None, gateway.logs()[-3000:]
                    time.sleep(0.05)
                return sum(process.cpu_times()[:2]) - before

            cpu_for(1)
            time.sleep(10)  # Hermes goes on loading after it reports that it runs.
            for history in HISTORIES:
                cpu_for(max(0, history - len(sim.states)))
                yield cpu_for(batch) / batch


def sdk_cost_per_message(folder, batch=30):
    for history in HISTORIES:
        past = {str(uuid.uuid4()): "DELIVERED" for _ in range(history)}
        (folder / "sidecar.json").write_text(json.dumps({"processedIncoming": past}))
        with ATalkSimulator(tasks=0) as sim:
            say(sim, batch)
            yield in_own_process(sdk_receiving, sim, folder, count=batch)[0] / batch


def messages(folder):
    our_costs, sdk_costs = list(our_cost_per_message()), list(sdk_cost_per_message(folder))
    for history, our_cpu, sdk_cpu in zip(HISTORIES, our_costs, sdk_costs, strict=True):
        print(
            f"{f'a message after {history:,}':26} CPU {our_cpu * 1000:6.1f} ms, SDK {sdk_cpu * 1000:6.1f} ms"
        )
    return our_costs[-1] <= 1.25 * our_costs[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        parts = [part for part in (files, sweep, messages) if part.__name__ in sys.argv or not sys.argv[1:]]
        missed = [part.__name__ for part in parts if not part(Path(scratch))]
    sys.exit(f"Missed the target: {', '.join(missed)}" if missed else 0)
