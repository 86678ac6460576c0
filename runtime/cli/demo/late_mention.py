"""The scene that any platform can play: screenshots, talk, and only then a question for the bot."""

import time

from ....platforms.simulators.base import Upload
from ....platforms.simulators.model import ModelRequest
from .pictures import bar_chart
from .show import Show

SCREENSHOTS = (
    Upload("latency.png", "image/png", bar_chart([18, 20, 17, 19, 21, 74, 88, 93], "d9480f")),
    Upload("errors.png", "image/png", bar_chart([3, 2, 4, 3, 2, 41, 58, 66], "c2255c")),
    Upload("traffic.png", "image/png", bar_chart([52, 55, 51, 54, 53, 55, 52, 54], "1971c2")),
)
NOTE = "Checkout dashboards from this morning. The jump starts right after the 09:40 deploy."
CLUE = "That deploy cut the checkout database pool from 50 connections to 5."
TALK = (
    ("Chen", "Anyone up for noodles at noon?"),
    ("Ben", CLUE),
    ("Chen", "Also, the lift on the third floor is stuck again."),
    ("Ben", "Stairs it is, then."),
)
QUESTION = "what do Ada's screenshots say about the checkout deploy?"


def script(request: ModelRequest) -> str:
    """It cannot think, so it says what it was handed."""
    lines = [
        name
        for name, line in (("Ada's note", NOTE), ("Ben's line about the pool", CLUE))
        if line in request.text
    ]
    given = ", ".join([f"{len(request.images)} screenshots", *lines])
    return f"I was given {given}. A real model would take it from here: try --model-url."


def play(show: Show) -> None:
    show.open(f"A late @ on {show.label}", script)
    screenshots = SCREENSHOTS if "files_in" in show.sim.features else ()

    show.heading("The chat")
    if hears_everything := "ambient" in show.sim.features:
        _talk(show, screenshots)
    else:
        show.note(
            f"{show.label} delivers only what mentions the bot, so the screenshots come with the question."
        )
    was_silent = not show.sim.posted and not show.model.requests
    asked = show.say("Chen", QUESTION, mention=True, files=() if hears_everything else screenshots)

    request = show.wait("the model's request", lambda: show.model.requests)[0]
    show.heading("What the model was given")
    show.print_request(request)

    show.wait("the answer", lambda: show.sim.posted)
    time.sleep(1.5)  # Time for a second answer to show, if there were one.
    show.heading("The reply")
    for post in show.sim.posted:
        show.print_post(post)

    show.heading("Checked")
    if hears_everything:
        show.check(was_silent, "The bot said nothing, and called no model, until it was mentioned.")
        show.check(NOTE in request.text, "The model got the note that came with the screenshots.")
    if screenshots:
        is_whole = sorted(request.images) == sorted(file.data for file in screenshots)
        got = "was offered" if show.image_refusal else "got"
        show.check(is_whole, f"The model {got} all three screenshots, byte for byte.")
    is_apology = any("troupe why" in post.text for post in show.sim.posted)
    show.check(show.model_has_answered and not is_apology, "The reply is the model's answer.")
    if "threads" in show.sim.features:
        is_attached = asked in (show.sim.posted[0].thread, show.sim.posted[0].reply_to)
        show.check(is_attached, "The answer is attached to the question.")
    stored = b"".join(file.read_bytes() for file in show.gateway.data.rglob("*") if file.is_file())
    secrets = [NOTE.encode(), QUESTION.encode(), *(file.data[50:100] for file in screenshots)]
    is_sealed = stored and not any(secret in stored for secret in secrets)
    show.check(is_sealed, "Neither the text nor the screenshots can be read in troupe's data folder.")


def _talk(show: Show, screenshots: tuple[Upload, ...]) -> None:
    for screenshot in screenshots:
        show.say("Ada", "", files=[screenshot])
    for name, line in (("Ada", NOTE), *TALK):
        show.say(name, line)
        time.sleep(0.3)
    time.sleep(1)
    show.note("Nobody has mentioned the bot so far.")
