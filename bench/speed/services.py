"""The Slack and Feishu simulators, with a firehose in place of their socket."""

import itertools
import random
import threading
import time
from contextlib import contextmanager

from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from hermes_troupe.platforms.simulators.slack import SlackSimulator

from . import chatter
from .firehose import Firehose, on_the_wire, wait_for


class _Loaded:
    def __init__(self, chats):
        super().__init__(chats)
        self.hose = Firehose(self._opened, self._heard)
        self._serials = itertools.count()
        self._dice = random.Random()  # With a seed, a later row would repeat ids that the store has.

    def __exit__(self, *exc_info):
        self.hose.close()
        super().__exit__(*exc_info)

    @property
    def ws_url(self):
        return self.hose.url

    def chatter(self, count, chats=None):
        """Frames by serial. Each goes to a random chat, which is the hardest order for a store."""
        make, dice, chats = chatter.FRAMES[self.platform], self._dice, chats or self.chats
        start = time.time()
        return {
            serial: on_the_wire(make(serial, dice.choice(chats), start + n * 2e-6, dice))
            for n, serial in enumerate(itertools.islice(self._serials, count))
        }

    def burst(self, frames):
        """Write them all at once. Returns when each was acknowledged."""
        self.hose.write(b"".join(frames.values()))
        return self._acks(frames)

    def paced(self, frames, rate, stop=None):
        """Returns how long each ack took, from the time that its frame was due and not when it left."""
        start, due = time.monotonic(), {}
        for n, (serial, frame) in enumerate(frames.items()):
            if stop and stop.is_set():
                break
            due[serial] = start + n / rate
            time.sleep(max(due[serial] - time.monotonic(), 0))
            self.hose.write(frame)
        return [acked - at for at, acked in zip(due.values(), self._acks(due), strict=True)]

    @contextmanager
    def flooding(self, frames, rate):
        stop = threading.Event()
        flood = threading.Thread(target=self.paced, args=(frames, rate, stop))
        flood.start()
        try:
            yield
            assert flood.is_alive(), "the flood ran out early"
        finally:
            stop.set()
            flood.join()

    def _acks(self, serials):
        wait_for(lambda: len(self.hose.acked_at) >= len(serials), f"{len(serials)} acks")
        return [self.hose.acked_at.pop(serial) for serial in serials]


class Slack(_Loaded, SlackSimulator):
    def _opened(self, hose):
        self.peers[:] = [hose]
        self.call(self._greet, hose)

    def _heard(self, hose, frame):
        self.call(self._on_ack, hose, frame)


class Feishu(_Loaded, FeishuSimulator):
    def _opened(self, hose):
        self.peers[:] = [hose]

    def _heard(self, hose, frame):
        self.call(self._on_frame, hose, frame)


SERVICES = {"slack": Slack, "feishu": Feishu}
