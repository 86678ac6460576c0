"""A WebSocket server that writes frames made beforehand, so that a burst arrives faster than it is read."""

import queue
import re
import socket
import threading
import time
from contextlib import suppress

from websockets.frames import Frame, Opcode
from websockets.http11 import Request
from websockets.server import ServerProtocol

PATIENCE = 120
_SERIAL = re.compile(rb"5e71a1(\d{10})")


def frame_id(serial):
    """An id by which the frame's ack is recognised."""
    return f"5e71a1{serial:010}"


def on_the_wire(message):
    opcode, data = (Opcode.TEXT, message.encode()) if isinstance(message, str) else (Opcode.BINARY, message)
    return Frame(opcode, data).serialize(mask=False)


def wait_for(condition, what, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {patience} s for {what}")
        time.sleep(0.01)
    return value


class Firehose:
    """Serves one client at a time on 127.0.0.1, and stands in for a simulator's `Peer`."""

    def __init__(self, on_open, on_other_frame):
        self.connected = False
        # By serial. These times, and those of `push`, are on the monotonic clock, which processes share.
        self.acked_at = {}
        self.pushed_at = []
        self._on_open, self._on_other_frame = on_open, on_other_frame
        self._outgoing = queue.SimpleQueue()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"ws://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def write(self, data):
        self._outgoing.put(data)

    def push(self, message):
        data = on_the_wire(message)
        self.pushed_at.append(time.monotonic())
        self.write(data)

    def _serve(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._write_all, args=(client, self._outgoing), daemon=True).start()
                with client, suppress(ConnectionError):
                    self._read_all(client)
                self.write(None)
                self._outgoing, self.connected = queue.SimpleQueue(), False

    def _write_all(self, client, outgoing):
        with suppress(OSError):
            for data in iter(outgoing.get, None):
                client.sendall(data)

    def _read_all(self, client):
        wire = ServerProtocol()
        while data := client.recv(1 << 20):
            now = time.monotonic()
            wire.receive_data(data)
            for event in wire.events_received():
                if isinstance(event, Request):
                    wire.send_response(wire.accept(event))
                    self.write(b"".join(wire.data_to_send()))
                    self._on_open(self)
                    self.connected = True
                elif event.opcode is Opcode.CLOSE:
                    return
                elif found := _SERIAL.search(event.data):
                    self.acked_at[int(found[1])] = now
                elif event.opcode in (Opcode.TEXT, Opcode.BINARY):
                    self._on_other_frame(self, bytes(event.data))
            for pong in wire.data_to_send():
                self.write(pong)
