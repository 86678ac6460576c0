"""An MCP server on stdio with bad manners: it prints a banner, floods its log and answers out of order."""

import json
import os
import signal
import sys
import time


def write(message):
    print(json.dumps(message, ensure_ascii=False), flush=True)


def answer(request, output, **flags):
    write(
        {"id": request["id"], "result": {"content": [{"type": "text", "text": json.dumps(output)}], **flags}}
    )


print("starting up", flush=True)
sys.stderr.write("noise\n" * 100_000)
held = []
for request in map(json.loads, sys.stdin):
    match request["method"], request["params"].get("name"):
        case "initialize", _:
            write({"id": request["id"], "result": {"serverInfo": {"name": "child", "version": os.getpid()}}})
        case _, "hold":
            held.append(request)
        case _, "echo":
            for each in (request, *held):
                answer(each, each["params"]["arguments"])
            held.clear()
        case _, "ping back":
            write({"id": request["id"], "method": "ping"})
            answer(request, json.loads(sys.stdin.readline()))
        case _, "fail":
            answer(request, "CANARY", isError=True)
        case _, "garble":
            write({"id": request["id"], "result": {"content": []}})
        case _, "crash":
            sys.exit(3)
        case _, "freeze":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(600)
