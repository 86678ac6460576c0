"""Scripts and commands that the gateway tests of the seal and the mandate share."""

from support.stage import tool_call


def calls(tool, /, **arguments):
    """A model that calls one tool, then says what came of it."""
    return lambda request: " ".join(request.tool_results) or tool_call(request, tool, **arguments)


def command(room, person, text):
    """Type a command after a mention, and wait for the reply in its thread."""
    typed = room.say(person, text, mention=True)
    return room.stage.eventually(lambda: [post.text for post in room.sim.posted if post.thread == typed])[0]


def ask_and_wait(room, person, text="hello", **options):
    """The question, with all that its model requests held as `seen`."""
    question = room.ask(person, text, **options)
    question.answer = room.answer(question).text
    question.seen = "\n".join(request.text for request in question.requests)
    return question
