"""`troupe demo`."""

import argparse
import os
import signal
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec

from ....platforms.registry import MANIFESTS
from ....platforms.simulators.base import Simulator
from .. import demo
from ..demo.relay import Relay
from ..demo.show import Show
from ..terminal.failure import Failure


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--platform",
        choices=[name for name, entry in MANIFESTS.items() if entry.simulator],
        default="slack",
        help="what to simulate (default: slack)",
    )
    parser.add_argument("--web", action="store_true", help="play it yourself, in a local page")
    add_model_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model-url",
        metavar="URL",
        help="a real, OpenAI-compatible API; its key is read from TROUPE_DEMO_API_KEY",
    )
    parser.add_argument("--model", metavar="NAME", help="the model to ask at --model-url")


def relay_for(args: argparse.Namespace) -> Relay | None:
    """The real model that the options name, if any."""
    if bool(args.model_url) != bool(args.model):
        raise Failure("--model-url and --model go together")
    if args.model_url and not args.model_url.startswith(("http://", "https://")):
        raise Failure("--model-url must start with http:// or https://")
    key = os.environ.get("TROUPE_DEMO_API_KEY", "")
    return Relay(args.model_url, args.model, key) if args.model else None


def run(args: argparse.Namespace) -> int:
    end_as_on_ctrl_c()
    relay = relay_for(args)
    if args.web:
        status: int = import_module(".web", demo.__name__).serve(simulator_for(args.platform), relay)
        return status
    own_scene = f"{demo.__name__}.{args.platform}"
    scene = import_module(own_scene if find_spec(own_scene) else f"{demo.__name__}.late_mention")
    with ExitStack() as stack:
        show = Show(simulator_for(args.platform), relay, stack)
        scene.play(show)
    show.console.print()
    if show.failed:
        raise Failure(f"{len(show.failed)} of the demo's checks failed")
    return 0


def end_as_on_ctrl_c() -> None:
    """Else a `kill` or a closed terminal would leave the gateway running, and its home behind."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))


def simulator_for(platform: str) -> Simulator:
    manifest = MANIFESTS[platform]
    simulator: Simulator = manifest.load(manifest.simulator)()
    return simulator
