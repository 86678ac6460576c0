"""The baseline: receive, parse and acknowledge, with nothing kept. `bare.py PLATFORM URL`

It uses the `websockets` library, so that it does not move when our own socket gets faster or slower.
For each line on its input, it prints the CPU time that it has used.
"""

import asyncio
import json
import sys
import threading
import time

from hermes_troupe.platforms.feishu import frames
from websockets.asyncio.client import connect


def slack(data):
    envelope = json.loads(data).get("envelope_id")
    return envelope and f'{{"envelope_id":"{envelope}"}}'


def feishu(data):
    frame = frames.decode(data)
    json.loads(frame.payload)
    return frames.ack(frame, b'{"code":200}', 0)


async def loop(answer, url):
    async with connect(url, proxy=None, compression=None) as socket:
        async for data in socket:
            if ack := answer(data):
                await socket.send(ack)


if __name__ == "__main__":
    work = loop({"slack": slack, "feishu": feishu}[sys.argv[1]], sys.argv[2])
    threading.Thread(target=asyncio.run, args=(work,), daemon=True).start()
    for _ in sys.stdin:
        print(time.process_time(), flush=True)
