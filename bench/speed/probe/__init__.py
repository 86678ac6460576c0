"""A plugin that takes readings inside the benchmark's gateways, which call its `Probe` over a Unix socket.

Unlike troupe, it patches Hermes 0.19: to put clocks around calls, and to point built-in adapters at loopback.
"""

import asyncio
import gc
import os
import socket
import sys
import threading
import time
from multiprocessing.connection import Listener

import psutil

HEARTBEAT = 0.002


def register(ctx):
    probe = Probe()
    if url := os.environ.get("PROBE_BUILTIN_URL"):
        _point_builtin_at(os.environ["PROBE_PLATFORM"], url)
    else:
        probe.time_loading()
    probe.time_handovers()
    threading.Thread(target=probe.serve, args=(Listener(os.environ["PROBE_SOCKET"]),), daemon=True).start()


def _point_builtin_at(platform, url):
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        if host != "127.0.0.1":
            raise socket.gaierror(f"the benchmark reaches only loopback, and not {host}")
        return resolve(host, *args, **kwargs)

    socket.getaddrinfo = loopback_only
    if platform == "feishu":
        from lark_oapi.core import const

        const.FEISHU_DOMAIN = url
    else:
        from slack_sdk.web.async_base_client import AsyncBaseClient

        build = AsyncBaseClient.__init__
        AsyncBaseClient.__init__ = lambda self, *args, **kw: build(self, *args, **kw | {"base_url": url})


def _host():
    (host,) = sys.modules["hermes_troupe_live"].hosts.values()
    return host


class Probe:
    def __init__(self):
        self._loading = {}
        self._handovers = []
        self._gate = []
        self._heart = None
        self._last_beat = 0.0
        self._stalls = []
        self._briefing = {"_snapshot": [], "_choose": []}
        self._collecting = 0.0
        self._collections = []
        gc.callbacks.append(self._time_full_collections)

    def serve(self, listener):
        with listener.accept() as caller:
            while True:
                name, args = caller.recv()
                caller.send(getattr(self, name)(*args))

    # Clocks

    def time_loading(self):
        """Two spans: `register()` with its imports, and from asking for our adapter until it is connected."""
        from gateway.platform_registry import platform_registry as registry
        from hermes_cli.plugins import PluginManager

        load, create = PluginManager._load_plugin, registry.create_adapter

        def timed_load(manager, manifest):
            before = self.usage()
            load(manager, manifest)
            if manifest.name == "troupe":
                self._loading["register"] = before, self.usage()

        def timed_create(name, config):
            self._start_heartbeat()
            before = self.usage()
            adapter = create(name, config)
            connect = adapter.connect

            async def connect_fully(**options):
                connected = await connect(**options)
                while connected and _host().tree.branches[name].health.state != "up":
                    await asyncio.sleep(HEARTBEAT)
                self._loading["connect"] = before, self.usage()
                self._heart.cancel()
                return connected

            adapter.connect = connect_fully
            return adapter

        PluginManager._load_plugin, registry.create_adapter = timed_load, timed_create

    def time_handovers(self):
        from gateway.platforms.base import BasePlatformAdapter

        handle = BasePlatformAdapter.handle_message

        async def timed(adapter, event):
            self._handovers.append(time.monotonic())
            await handle(adapter, event)

        BasePlatformAdapter.handle_message = timed

    def time_gate(self):
        """All that the guard adds to a tool call: the decision and its commit, and the outcome's commit."""
        from hermes_troupe.runtime.hermes.guard import Guard

        around = Guard.around_tool

        def timed(guard, tool, arguments, run):
            marks = [time.monotonic()]

            def timed_run(arguments):
                marks.append(time.monotonic())
                result = run(arguments)
                marks.append(time.monotonic())
                return result

            result = around(guard, tool, arguments, timed_run)
            self._gate.append([*marks, time.monotonic()])
            return result

        Guard.around_tool = timed

    def time_briefing(self):
        from hermes_troupe.actors.turns.prompt import PromptBuilder

        def timed(step, times):
            def run(*args):
                start = time.monotonic()
                result = step(*args)
                times.append(time.monotonic() - start)
                return result

            return run

        for name, times in self._briefing.items():
            setattr(PromptBuilder, name, timed(getattr(PromptBuilder, name), times))

    def _time_full_collections(self, phase, details):
        if details["generation"] == 2:
            self._collecting += time.monotonic() * (1 if phase == "stop" else -1)
            self._collections += [time.monotonic()] * (phase == "stop")

    def _start_heartbeat(self):
        loop = asyncio.get_running_loop()

        def beat(due):
            now = time.monotonic()
            self._stalls.append((due, now))
            self._heart = loop.call_later(HEARTBEAT, beat, now + HEARTBEAT)

        beat(time.monotonic())

    # What the benchmark calls

    def usage(self):
        resident = psutil.Process().memory_info().rss / 1e6
        spent = {"cpu": time.process_time(), "collecting": self._collecting}
        return {"at": time.monotonic(), "megabytes": resident, **spent}

    def store_thread_cpu(self):
        (store,) = (thread for thread in threading.enumerate() if thread.name == "troupe-store")
        (times,) = (each for each in psutil.Process().threads() if each.id == store.native_id)
        return times.user_time, times.system_time

    def full_collections(self):
        """When each ended."""
        return self._collections

    def descendants(self):
        return len(psutil.Process().children(recursive=True))

    def loading(self):
        return self._loading

    def take_handovers(self):
        taken, self._handovers = self._handovers, []
        return taken

    def briefing_times(self):
        return list(self._briefing.values())

    def take_gate_times(self):
        taken, self._gate = self._gate, []
        return taken

    def watch_loop(self):
        _host()._loop.call_soon_threadsafe(self._start_heartbeat)

    def longest_stall(self, start, end, with_collections=True):
        return max(
            min(ran, end) - max(due, start)
            for due, ran in self._stalls
            if with_collections or not any(due < at <= ran for at in self._collections)
        )

    def block_loop(self, seconds):
        _host()._loop.call_soon_threadsafe(time.sleep, seconds)

    def tidy(self):
        """Do now the trimming and the checkpoint that housekeeping would do within a minute."""
        host = _host()
        host.bridge.submit(host.tree.housekeeping.tidy).result()
