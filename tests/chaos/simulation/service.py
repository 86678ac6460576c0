"""A chat service and its connector, which delay, repeat, reorder, throttle and lose things."""

from math import inf

import trio
from hermes_troupe.actors.store.wakeups import WakeUp
from hermes_troupe.platforms.kit.acks import acknowledging
from hermes_troupe.platforms.port import Echo, NotSent, Outage, Refused, Sent, Unavailable, Unknown
from support import world

from .history import Said

_SEND_FATES = ("429", "refused", "lost request", "lost reply", "no reply")


class Service(world.Service):
    """It cannot be asked what became of a post, though it may echo one. `risk` is each fault's chance."""

    def __init__(self, name, machine, promises):
        super().__init__()
        self.name = name
        self.risk = 0.0
        self.arrived = {}
        self._machine = machine
        self._history = machine.history
        self._dice = machine.dice
        self._promises = promises
        # (when it is due, what was said), and what is on the wire and not acknowledged.
        self._queue = []
        self._unacked = []
        self._sending = 0
        self._wakeup = WakeUp()
        self._down_until = 0.0

    def _unlucky(self):
        return self._dice.random() < self.risk

    def _delay(self):
        return self._dice.choice((0.01, 0.2, 3, 30)) if self._unlucky() else 0

    def publish(self, said):
        self._history.add(said)
        for _ in range(1 + self._unlucky()):
            self._queue.append((trio.current_time() + self._delay(), said))
        self._wakeup.ring()

    def redeliver(self, said):
        self._queue.append((trio.current_time(), said))
        self._wakeup.ring()

    def drop_socket(self, seconds):
        self._history.note("socket dropped", self.name, seconds)
        self._down_until = trio.current_time() + seconds
        self._wakeup.ring()

    @property
    def idle(self):
        return not self._queue and not self._unacked and not self._sending

    async def run(self):
        self._queue[:0] = [(trio.current_time() + self._delay(), said) for said in self._unacked]
        self._unacked = []
        async with acknowledging(self._take_acks) as acks:
            while True:
                await trio.lowlevel.checkpoint_if_cancelled()
                now = trio.current_time()
                if now < self._down_until:
                    raise Outage("the socket dropped")
                self.link.up()
                due = [said for at, said in self._queue if at <= now]
                self._queue = [(at, said) for at, said in self._queue if at > now]
                self._unacked += due
                for said in due:
                    self._history.offer(said)
                    await acks.add(self.link.submit([said.event]), said)
                await self._wakeup.wait(min((at for at, _ in self._queue), default=inf) - now + 1e-6)

    async def _take_acks(self, *acks):
        await trio.lowlevel.checkpoint()
        if self._unlucky() and self._unlucky():
            self._history.note("ack lost", self.name)
            raise Outage("the socket dropped")
        for said in acks:
            self._unacked.remove(said)
            self._history.ack(said)

    async def send(self, post):
        await trio.lowlevel.checkpoint()
        self._promises.check_send(self.name, post)
        fate = self._dice.choice(_SEND_FATES) if self._unlucky() else "sent"
        self._history.note(fate, self.name, post.id[:8], repr(post.text[:150]))
        if fate == "429":
            return NotSent("rate limited", self._dice.choice((None, 1, 30)))
        if fate == "refused":
            self._promises.note_refusal(self.name, post)
            return Refused("not in the chat")
        if fate != "lost request":
            self._arrive(post)
        self._sending += 1
        try:
            await trio.sleep(inf if fate == "no reply" else self._delay() / 10)
        finally:
            self._sending -= 1
        return Sent(f"post-{post.id}") if fate == "sent" else Unknown("the connection broke")

    def _arrive(self, post):
        self._promises.check_arrival(self.name, post)
        self.arrived[post.id] = post
        if self._unlucky():
            echo = Echo(post.target.chat, f"post-{post.id}", post.id)
            self.publish(Said("echo", (self.name, echo.chat), echo, self._machine.true_time()))

    async def download(self, attachment, write):
        if self._unlucky():
            await write(b"the first half")
            await trio.sleep(self._delay())
            raise Unavailable("the connection broke")
        await super().download(attachment, write)


class ReconcilingService(Service):
    async def reconcile(self, post, first_tried_at):
        await trio.lowlevel.checkpoint()
        self._history.note("reconciled", self.name, post.id[:8])
        if self._unlucky():
            return Unknown("the history cannot be read")
        return Sent(f"post-{post.id}") if post.id in self.arrived else NotSent("not in the history")
