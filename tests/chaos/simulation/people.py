"""Who is in which chat, what they may do there, and what they do."""

from dataclasses import replace

from hermes_troupe.platforms.port import (
    ApprovalCard,
    Attachment,
    Choice,
    Decision,
    Deleted,
    Edited,
    Message,
    Person,
    QuestionCard,
)
from support.world import ADA, BEN, CHEN

from .agent import DEEDS
from .history import Said

ROBOT, GUEST = Person("UROBOT", "Robot", "bot"), Person("UGUEST", "Guest", "guest")
# The same id on two platforms is two chats.
ACTIVE = (("slack", "C1"), ("slack", "C2"), ("feishu", "C1"))
OBSERVED, OTHER = ("slack", "C3"), ("slack", "C4")
LIMITED = ("slack", "C2")
LIMITS = {"turns_per_day": 4, "tool_calls_per_day": 2}
TIER0_SECONDS = 86400
ANSWER_SECONDS = 12 * 3600
LOAN_SECONDS, LOAN_USES = 600, 2
_BLOCK = {
    "admins": [ADA.id],
    "turn_timeout_seconds": 45,
    "tier1_max_count": 3,
    "mandate": {"tools": ["web_search", "read_file"], "ask_first": ["deploy"], "grantable": ["lent"]},
}
_CHATS = {"C1": {"history_days": 1}, "C2": {"mandate": {"limits": LIMITS}}, "C3": {"mode": "observe"}}
CONFIG = {
    "platforms": {
        "slack": {"extra": {"troupe": _BLOCK | {"enabled_chats": ["C1", "C2", "C3"], "chats": _CHATS}}},
        "feishu": {"extra": {"troupe": _BLOCK | {"enabled_chats": ["C1"], "progress": "text"}}},
    }
}
_TOPICS = ("budget", "release", "invoice")


class People:
    def __init__(self, machine, services, agent):
        self._machine = machine
        self._history = machine.history
        self._dice = machine.dice
        self._services = services
        self._agent = agent

    def _publish(self, kind, chat, event, **fields):
        said = Said(kind, chat, event, self._machine.true_time(), **fields)
        self._services[chat[0]].publish(said)
        return said

    def _write(self, chat, author, text, **fields):
        number = self._history.number()
        return Message(chat[1], f"m{number}", author, text, self._machine.true_time(), **fields)

    def _word(self):
        return f"zq{self._history.number():05}w"  # Long enough not to occur in ciphertext by chance.

    def _earlier(self, chat):
        return self._dice.choice(self._history.said(chat, "chatter", "question")[-5:] or [None])

    def _command(self, kind, chat, text, about=None):
        """Now and then it is tried by someone who is no admin."""
        author, kind = (ADA, kind) if self._dice.random() < 0.9 else (CHEN, "attempt")
        self._publish(kind, chat, self._write(chat, author, text, mentions_us=True), about=about)

    def _cards(self, chat, kind):
        posts = self._services[chat[0]].arrived.values()
        return [post for post in posts if isinstance(post.card, kind) and post.target.chat == chat[1]]

    def chatter(self, chat):
        word, pictured, files = self._word(), self._word(), ()
        if self._dice.random() < 0.25:
            files = (Attachment(f"F{self._history.number()}", "image", "chart.png"),)
            self._services[chat[0]].files[files[0].id] = pictured.encode()
        text = f"the {self._dice.choice(_TOPICS)} is {word}"
        message = self._write(chat, self._dice.choice((ADA, BEN, CHEN, ROBOT)), text, attachments=files)
        self._history.by_word[pictured] = self._publish("chatter", chat, message, word=word)

    def ask(self, chat, plan=None):
        dice, word, earlier = self._dice, self._word(), self._earlier(chat)
        where = dice.choice((None, "quotes", "thread")) if earlier else None
        fields = {where: (where == "thread" and earlier.event.thread) or earlier.id} if where else {}
        text = f"what about the {dice.choice(_TOPICS)}, {word}?"
        author = dice.choice((BEN, BEN, BEN, CHEN, ADA))
        message = self._write(chat, author, text, mentions_us=True, **fields)
        self._agent.plans[message.id] = dice.choices(DEEDS, k=dice.randrange(3)) if plan is None else plan
        return self._publish("question", chat, message, word=word, about=where == "quotes" and earlier)

    def intrude(self, chat):
        word = self._word()
        message = self._write(chat, self._dice.choice((ROBOT, GUEST)), f"answer me, {word}", mentions_us=True)
        self._publish("chatter", chat, message, word=word)

    def edit(self, chat):
        if earlier := self._earlier(chat):
            word = self._word()
            message = replace(earlier.event, text=earlier.event.text.replace(earlier.word, word))
            event = Edited(chat[1], message, self._machine.true_time())
            self._publish("edit", chat, event, word=word, about=earlier)

    def delete(self, chat):
        if earlier := self._earlier(chat):
            self._publish("delete", chat, Deleted(chat[1], earlier.id), about=earlier)

    def judge(self, chat):
        if not (cards := self._cards(chat, ApprovalCard)):
            self.ask(chat, ["deploy"])
            return
        approval, yes = self._dice.choice(cards[-2:]).card.id, self._dice.random() < 0.75
        author = self._dice.choice((ADA, ADA, ADA, BEN))
        kind = ("approve" if yes else "deny") if author is ADA else "attempt"
        event = self._dice.choice(
            (
                Decision(chat[1], f"d{self._history.number()}", author, approval, yes),
                self._write(
                    chat, author, f"/tag {'approve' if yes else 'deny'} {approval}", mentions_us=True
                ),
            )
        )
        self._publish(kind, chat, event, about=approval)

    def choose(self, chat):
        for post in [post for post in self._cards(chat, QuestionCard) if post.target.person][-1:]:
            event = Choice(chat[1], f"c{self._history.number()}", post.target.person, post.card.id, "this")
            self._publish("choice", chat, event)

    def grant(self, chat):
        self._command("grant", chat, f"/tag grant {BEN.id} lent for {LOAN_SECONDS}s {LOAN_USES} uses", BEN.id)

    def borrow(self, chat):
        if self._history.said(chat, "grant"):
            self.ask(chat, ["lent", "think", "lent"])
        else:
            self.grant(chat)

    def revoke(self, chat):
        self._command("revoke", chat, f"/tag revoke {BEN.id}", BEN.id)

    def clear(self, chat):
        self._command("clear", chat, "/tag admin clear")

    def switch(self, chat):
        if chat not in ACTIVE:
            return
        to = "enable" if len(self._history.said(chat, "disable", "enable")) % 2 else "disable"
        self._command(to, chat, f"/tag admin {to}")

    def enable(self, chat):
        self._publish("enable", chat, self._write(chat, ADA, "/tag admin enable", mentions_us=True))

    def stop(self, chat):
        text = self._dice.choice(("/stop", "/new"))
        self._publish("stop", chat, self._write(chat, self._dice.choice((ADA, BEN)), text, mentions_us=True))

    def schedule(self, chat):
        self._command("job", chat, "/tag standing add every 1h UTC sum up")
        self._command("job", chat, "/tag standing confirm")
