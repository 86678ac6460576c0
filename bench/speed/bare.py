"""The baselines: receive, parse and acknowledge, with nothing kept. `bare.py LIBRARY PLATFORM URL`

trio-websocket is what our connectors stand on, and `websockets` is the floor for Python.
For each line on its input, it prints the CPU time that it has used.
"""

import asyncio
import json
import sys
import threading
import time

import trio
from hermes_troupe.platforms.feishu import frames
from trio_websocket import open_websocket_url
from websockets.asyncio.client import connect


def slack(data):
    envelope = json.loads(data).get("envelope_id")
    return envelope and f'{{"envelope_id":"{envelope}"}}'


def feishu(data):
    frame = frames.decode(data)
    json.loads(frame.payload)
    return frames.ack(frame, b'{"code":200}', 0)


async def on_websockets(answer, url):
    async with connect(url, proxy=None, compression=None) as socket:
        async for data in socket:
            if ack := answer(data):
                await socket.send(ack)


async def on_trio_websocket(answer, url):
    async with open_websocket_url(url) as socket:
        while True:
            if ack := answer(await socket.get_message()):
                await socket.send_message(ack)


if __name__ == "__main__":
    library, platform, url = sys.argv[1:]
    answer = {"slack": slack, "feishu": feishu}[platform]
    run = {
        "websockets": lambda: asyncio.run(on_websockets(answer, url)),
        "trio-websocket": lambda: trio.run(on_trio_websocket, answer, url),
    }[library]
    threading.Thread(target=run, daemon=True).start()
    for _ in sys.stdin:
        print(time.process_time(), flush=True)
