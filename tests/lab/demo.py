"""`make demo-matrix`: the late @, in an end-to-end encrypted room on a real Synapse."""

import argparse
import json
import signal
import sys
from contextlib import ExitStack, suppress

from hermes_troupe.runtime.cli.commands.demo import add_model_options, end_as_on_ctrl_c, relay_for
from hermes_troupe.runtime.cli.demo import late_mention, tour
from hermes_troupe.runtime.cli.demo.show import Show
from hermes_troupe.runtime.cli.terminal.failure import Failure
from lab.chats import MatrixChats, Scene
from lab.server import ServerError
from lab.synapse import Synapse

SERVICE = "So is the homeserver, Synapse. The room is end-to-end encrypted, and the people use matrix-nio."


def play(args):
    relay = relay_for(args)
    with ExitStack() as stack:
        scene = Scene(stack.enter_context(Synapse()), stack, chats=0, encrypted=True)
        scene.chats.append(scene.room("Checkout"))
        show = Show(MatrixChats(scene), relay, stack, service=SERVICE)
        late_mention.play(show)
        _check_the_room(show, scene)
        show.console.print()
        if show.failed:
            raise Failure(f"{len(show.failed)} of the demo's checks failed")
        if args.keep:
            if not relay:
                show.model.script = tour.script
            _keep(show, scene)


def _check_the_room(show, scene):
    answers = scene.chen.messages(show.chat, scene.bot.id)
    show.check(len(answers) == 1, "Chen's client decrypted one answer, and no second.")
    served = scene.chen.call("GET", f"rooms/{show.chat}/messages", dir="b", limit=100)["chunk"]
    kinds = {event["type"] for event in served if "state_key" not in event}
    files = [file.read_bytes() for file in (scene.synapse.folder / "media").rglob("*") if file.is_file()]
    is_opaque = (
        kinds == {"m.room.encrypted"}
        and late_mention.NOTE not in json.dumps(served)
        and len(files) >= len(late_mention.SCREENSHOTS)
        and not any(file.startswith(b"\x89PNG") for file in files)
    )
    show.check(is_opaque, "Synapse holds only ciphertext, of the messages and of the screenshots.")


def _keep(show, scene):
    guest = scene.synapse.register("Guest")
    scene.ada.invite(show.chat, guest.id)
    show.heading("Join in")
    print(
        "In Element on this machine, choose Sign in, and edit the homeserver.\n\n"
        f"  Homeserver  {scene.synapse.url}\n"
        f"  Username    {guest.id}\n"
        f"  Password    {guest.password}\n\n"
        "Accept the invitation to Checkout, talk, and then mention @Hermes.\n"
        "You cannot decrypt what was said before you came. The bot can still draw on it.\n"
        "Ctrl-C ends the demo, and deletes its data.",
        flush=True,
    )
    with suppress(KeyboardInterrupt):
        signal.pause()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make demo-matrix", description=__doc__)
    parser.add_argument("--keep", action="store_true", help="stay up, and say how to join from Element")
    add_model_options(parser)
    end_as_on_ctrl_c()
    try:
        play(parser.parse_args())
    except (Failure, ServerError) as failure:
        sys.exit(f"demo-matrix: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
