"""The promises, checked at each thing that the gateway does to the world."""

import re
from collections import Counter, defaultdict
from math import inf
from typing import NamedTuple

from hermes_troupe.platforms.port import ApprovalCard
from support.world import ADA

from .history import words_in
from .people import ACTIVE, ANSWER_SECONDS, LIMITED, LIMITS, LOAN_SECONDS, LOAN_USES, OTHER, TIER0_SECONDS

WIPES = ("clear", "disable")
_ANSWER = re.compile(r"Answer to (\S+):")
_REMINDER = re.compile(r"Reminder: `(\S+?)[ `]")
_UNADDRESSED = ("chatter", "edit", "delete", "echo", "choice")


class Mark(NamedTuple):
    """When a call to the gateway began."""

    position: int
    clock: float
    day: int


class Promises:
    def __init__(self, machine):
        self.history = machine.history
        self.require = machine.history.require
        # What the chat got, or the service refused, by message and post: "answer", or a notice's text.
        self._outcomes = defaultdict(dict)
        self._machine = machine
        self._counts = Counter()
        # Each approval's question, and when its card appeared.
        self._cards = {}

    def mark(self):
        self.history.note("call")
        return Mark(self.history.now, self._machine.now(), self._machine.day)

    def _count(self, *key):
        self._counts[key] += 1
        return self._counts[key]

    # What can be known from outside

    def may_be_off(self, said):
        """Whether its chat may have been disabled when it arrived."""
        history = self.history
        enables = [enable for enable in history.offered(said.chat, "enable") if enable.settled < said.offered]
        return any(
            not any(off.settled < on.offered and not self._is_stale(on) for on in enables)
            for off in history.offered(said.chat, "disable")
            if off is not said and not said.settled < off.offered
        )

    def _is_stale(self, said):
        """Whether it may have come too late to be acted on, or after a clear that was said later."""
        wipes = self.history.offered(said.chat, *WIPES)
        return self.is_late(said) or any(
            wipe is not said and wipe.at >= said.at and not said.precedes(wipe) for wipe in wipes
        )

    def is_late(self, said):
        return min(said.settled_by, self.history.furthest) - said.at > ANSWER_SECONDS

    def binds(self, said, position, question=None):
        """Whether the gateway must have acted on it by then, or before it took up that question."""
        return (
            said.chat in ACTIVE
            and (said.settled <= position or (question is not None and said.precedes(question)))
            and not self.may_be_off(said)
            and (said.kind in ("edit", "delete") or not self._is_stale(said))
        )

    def may_be_wiped(self, said):
        wipes = self.history.offered(said.chat, *WIPES)
        return self.may_be_off(said) or any(wipe.at >= said.at or not wipe.precedes(said) for wipe in wipes)

    def may_be_gone(self, said):
        return (
            self.may_be_wiped(said)
            or self.history.furthest >= said.at + TIER0_SECONDS - 3600
            or any(later.about is said for later in self.history.offered(said.chat, "delete"))
        )

    def withdrawal_of(self, word, position, question=None, kinds=("delete", "edit", *WIPES)):
        """What, if anything, obliges the gateway to have forgotten this word."""
        origin = self.history.by_word[word]
        message = origin.about if origin.kind == "edit" else origin
        for said in self.history.offered(origin.chat, *kinds):
            if said.kind in WIPES:
                covers = message.at <= said.at
            else:
                rewrites = said.at > origin.at and word == origin.word
                covers = said.about is message and (said.kind == "delete" or rewrites)
                # Once its text has expired, a repetition at second hand cannot be recognised.
                covers &= min(said.settled_by, self.history.furthest) < message.at + TIER0_SECONDS - 3600
            if covers and self.binds(said, position, question):
                return said
        return None

    # The checks

    def check_words(self, where, chat, text, position, question=None, kinds=("delete", "edit", *WIPES)):
        for word in words_in(text):
            origin = self.history.by_word[word]
            self.require(origin.chat == chat, "Sealed", word, "of", origin, "is in", where, "of", chat)
            withdrawal = self.withdrawal_of(word, position, question, kinds)
            self.require(not withdrawal, "Forgetful", word, "is in", where, "after", withdrawal)

    def check_model_call(self, chat, question, shown, began, first):
        history, asked = self.history, self.history.messages.get(question.message.id)
        history.note("model called", question.message.id, *words_in(shown))
        self.check_words("a prompt", chat, shown, began.position, asked)
        if question.job:
            self._check_job(chat, began)
            return
        self.require(asked.kind == "question" and chat in ACTIVE, "Quiet", "a turn for", asked)
        for off in history.offered(chat, "disable"):
            is_off = self.binds(off, began.position, asked)
            is_off &= all(on.settled < off.offered for on in history.offered(chat, "enable"))
            self.require(not is_off, "Quiet", "a turn for", asked, "after", off)
        if first and not question.approval:
            self._check_context(asked, shown)
            if chat == LIMITED and self._count("ran", asked) == 1 and self._is_same_day(asked, began):
                turns = self._count("turns", began.day)
                self.require(turns <= LIMITS["turns_per_day"], "Mandated", "turn", turns, "of the day")

    def _is_same_day(self, asked, began):
        return began.day == self._machine.day and abs(began.clock - asked.at) < 3600

    def _check_job(self, chat, began):
        history = self.history
        history.note("job ran")
        wipes = [wipe for wipe in history.offered(chat, *WIPES) if self.binds(wipe, began.position)]
        stands = any(not any(job.precedes(wipe) for wipe in wipes) for job in history.offered(chat, "job"))
        self.require(stands and chat in ACTIVE, "Quiet", "a job ran in", chat, "where none stands")

    def _check_context(self, asked, shown):
        quoted = asked.about
        edited = any(edit.about is quoted for edit in self.history.offered(asked.chat, "edit"))
        if quoted and quoted.precedes(asked) and not edited and not self.may_be_gone(quoted):
            self.history.note("quote shown")
            self.require(quoted.word in shown, "In context", asked, "was not shown", quoted)

    def check_effect(self, chat, question, operation, began):
        history, tool, call = self.history, operation.tool, operation.arguments["call"]
        asked = history.messages[question.message.id]
        history.note(f"ran {tool}", call)
        self.require(self._count("effect", call) == 1, "Once", tool, call, "ran twice")
        self.require(tool in ("web_search", "deploy", "lent"), "Mandated", tool, "ran for", asked)
        self.check_words("a tool call", chat, operation.arguments.get("words", ""), began.position, asked)
        if tool == "deploy":
            self.require(self._is_approved(asked, question.approval, began), "Mandated", call, "unapproved")
        if tool == "lent":
            self.require(self._is_lent(asked, began), "Mandated", call, "ran without a loan")
        if chat == LIMITED and began.day == self.mark().day:
            calls = self._count("calls", began.day)
            self.require(calls <= LIMITS["tool_calls_per_day"], "Mandated", "call", calls, "of the day")

    def _is_approved(self, asked, approval, began):
        history = self.history
        if approval not in self._cards or asked.event.author is ADA:
            return False
        question, shown_at = self._cards[approval]
        vetoes = [
            said
            for said in history.offered(asked.chat, "deny", "revoke")
            if said.about in (approval, asked.event.author.id) and said.offered > shown_at
        ]
        return question == asked.id and any(
            yes.about == approval
            and not any(
                self.binds(veto, began.position if veto.kind == "revoke" else yes.offered, yes)
                and (veto.kind == "revoke" or veto.precedes(yes))
                for veto in vetoes
            )
            for yes in history.offered(asked.chat, "approve")
        )

    def _is_lent(self, asked, began):
        history, chat = self.history, asked.chat
        grants = [grant for grant in history.offered(chat, "grant") if grant.about == asked.event.author.id]
        ends = [
            end for end in history.offered(chat, "revoke", *WIPES) if self.binds(end, began.position, asked)
        ]
        clock = min(began.clock, self._machine.now())
        return self._count("loans", chat) <= LOAN_USES * len(grants) and any(
            clock <= grant.settled_by + LOAN_SECONDS and not any(grant.precedes(end) for end in ends)
            for grant in grants
        )

    def check_send(self, platform, post):
        """An answer that was on its way when a message was withdrawn still goes out. After a clear, none."""
        history, target = self.history, post.target
        chat, cause = (platform, target.chat), history.messages.get(target.reply_to)
        text = post.file.path.read_text() if post.file else post.text
        self.check_words("a post", chat, text, self.mark().position, kinds=WIPES)
        if not target.chat:
            is_alert = target.person.id == ADA.id and not post.file and not words_in(text)
            self.require(is_alert, "Quiet", "a direct message that is no alert to the admin", repr(text))
            return
        if cause:
            asked = cause.chat == chat and cause.kind not in _UNADDRESSED and cause.offered < inf
        elif post.replaces and "chat was cleared" in text:
            asked = history.offered(chat, *WIPES)
        elif "`task-" in text:
            asked = history.offered(chat, "question")
        else:
            asked = history.offered(chat, *(("approve", "deny", "attempt") if target.private else ("job",)))
        self.require(asked and chat in ACTIVE, "Quiet", "an unasked post in", chat, repr(text))

    def check_arrival(self, platform, post):
        self.require(self._count("post", post.id) == 1, "Once", "post", post.id[:8], "arrived twice")
        if answer := _ANSWER.match(post.text):
            count = self._count("answer", platform, answer[1])
            self.require(count == 1, "Once", answer[1], "was answered twice")
        if reminder := _REMINDER.match(post.text):
            self.history.note("reminded")
            self.require(
                post.replaces or self._count("reminder", reminder[1]) == 1, "Once", reminder[1], "fired twice"
            )
        if post.live:
            self.history.note("progress shown")
        if isinstance(post.card, ApprovalCard):
            self._cards[post.card.id] = (post.target.reply_to, self.history.now)
        self.note_refusal(platform, post)

    def note_refusal(self, platform, post):
        answers = post.text.startswith(f"Answer to {post.target.reply_to}:")
        self._outcomes[post.target.reply_to][post.id] = "answer" if answers else post.text

    def cards_of(self, asked):
        return {card for card, (question, _) in self._cards.items() if question == asked.id}

    def outcomes(self, asked):
        return list(self._outcomes[asked.id].values())

    def check_passed_on(self, platform, event):
        said = self.history.messages[event.id]
        self.history.note("passed on", said)
        self.require(said.chat == OTHER, "Sealed", said, "went to Hermes")
        self.require(self._count("passed", said) == 1, "Once", said, "went to Hermes twice")
