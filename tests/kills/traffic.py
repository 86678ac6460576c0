"""People on all six services, and the model that answers them. Each message has a number, to trace it by."""

import itertools
import re
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from hermes_troupe.platforms.simulators.atalk import ATalkSimulator
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.platforms.simulators.chips import ChipsSimulator
from hermes_troupe.platforms.simulators.dingtalk import DingTalkSimulator
from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from hermes_troupe.platforms.simulators.line import LineSimulator
from hermes_troupe.platforms.simulators.model import Answer, ScriptedModel
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support.stage import tool_call

CHATS = 3
# A question gets words, runs a command, runs one after approval, sets a reminder, or gets its file back.
KINDS = ("plain", "effect", "approval", "reminder", "file")
# Asked only at the end, when all that was said has arrived: it searches the history, under a new config.
QUESTIONS = (*KINDS, "recall")
_SEARCHES = 8
_WITHOUT_ACKS = ("line_user", "chips", "matrix")


@dataclass
class Said:
    number: int
    platform: str
    chat: str
    # One of QUESTIONS, "chatter" or "verdict".
    kind: str
    id: str = ""
    upload: Upload | None = None
    # How often Ada has approved it.
    verdicts: int = 0
    at: float = field(default_factory=time.monotonic)


@dataclass
class Traffic:
    """Ada approves, Ben's commands need approval, and Chen's do not."""

    random: object
    # Each run of a question's command adds its number to this file.
    effects: Path
    said: dict = field(default_factory=dict)
    # Counts the model's requests, its searches and its final answers.
    model_events: Counter = field(default_factory=Counter)
    # The erased person's words, and those that the model was shown afterwards.
    erased: set = field(default_factory=set)
    shown_again: set = field(default_factory=set)
    # What the config last said.
    instructions: str = ""

    def __enter__(self):
        self._stack = ExitStack()
        self.sims = {sim.platform: self._stack.enter_context(sim) for sim in self.services()}
        self.model = self._stack.enter_context(ScriptedModel(self._script))
        self.spare_chat = self.sims["slack"].chats[CHATS] if "slack" in self.sims else None
        self._numbers = itertools.count(10_000)
        self.effects.touch()
        return self

    def __exit__(self, *exc_info):
        self._stack.close()

    def services(self):
        kinds = (FeishuSimulator, DingTalkSimulator, LineSimulator, ChipsSimulator)
        return [
            SlackSimulator(chats=CHATS + 1),
            *(kind(chats=CHATS) for kind in kinds),
            ATalkSimulator(tasks=CHATS),
        ]

    def waking(self, random):
        """A condition that comes true while a new gateway recovers and connects."""
        wanted = random.randint(1, len(self.sims) - 1)
        return lambda: self.connected() >= wanted

    def blocks(self):
        return {
            name: {
                **sim.settings,
                "enabled_chats": list(sim.chats),
                "chats": {chat: {"history_days": 30} for chat in (sim.chats[0], *sim.chats[CHATS:])},
                "admins": [sim.people["Ada"]],
                "mode": "active",
                "recording_notice": False,
                "progress": "text",
                "tier0_max_count": 10_000,
                "tier1_max_count": 10_000,
                "mandate": {"ask_first": ["terminal"], "approval_ttl_seconds": 86400},
                "people": {sim.people["Chen"]: {"tools": ["terminal"]}},
            }
            for name, sim in self.sims.items()
        }

    def credentials(self):
        """Hermes resumes cut-off sessions only for people on its own allowlist, so Chen is on it."""
        allowed = {f"{name.upper()}_ALLOWED_USERS": sim.people["Chen"] for name, sim in self.sims.items()}
        return allowed | {name: value for sim in self.sims.values() for name, value in sim.env.items()}

    def connected(self):
        return sum(bool(sim.connections) for sim in self.sims.values())

    def posted(self):
        posts = [(name, post) for name, sim in self.sims.items() for post in list(sim.posted)]
        return [(name, post) for name, post in posts if post.chat != self.spare_chat]

    def acked(self):
        acked = {name: set(sim.acked) for name, sim in self.sims.items()}
        return [said for said in self.said.values() if said.id in acked[said.platform]]

    def owed(self):
        """What must reach the store. DingTalk alone neither keeps nor repeats what was not acknowledged."""
        acked = {said.number for said in self.acked()}
        return [said for said in self.said.values() if said.platform != "dingtalk" or said.number in acked]

    def arriving(self, since, stored):
        """Pushed to an open socket since then, and not stored or not acknowledged. Tasks are polled."""
        acked = {said.number for said in self.acked()}
        return [
            said
            for said in self.said.values()
            if said.at > since
            and said.number not in acked
            and not said.chat.startswith("task:")
            and (said.platform not in _WITHOUT_ACKS or (said.chat, said.id) not in stored)
        ]

    def runs(self):
        return Counter(map(int, self.effects.read_text().split()))

    def chatter(self):
        for sim in self.sims.values():
            if "ambient" in sim.features:
                said = self._new(sim, self.random.choice(sim.chats[:CHATS]), "chatter")
                said.id = sim.say(said.chat, sim.people["Chen"], f"by the way, C{said.number}")

    def ask(self, platform=None, kind=None):
        sim = self.sims[platform or self.random.choice(list(self.sims))]
        kind = kind or self.random.choice(KINDS if "files_out" in sim.features else KINDS[:-1])
        name = "Ben" if kind == "approval" else "Chen"
        # On aTalk only direct messages are acknowledged.
        direct = sim.platform == "atalk" and kind not in ("approval", "recall") and self.random.random() < 0.5
        chat = sim.chats[0] if kind == "recall" else self.random.choice(sim.chats[:CHATS])
        said = self._new(sim, sim.dm(sim.people[name]) if direct else chat, kind)
        if kind == "file":
            said.upload = Upload(f"F{said.number}.zip", "application/zip", self.random.randbytes(100_000))
        files = [said.upload] if said.upload else []
        said.id = sim.say(
            said.chat, sim.people[name], f"please Q{said.number}", mention=not direct, files=files
        )

    def approve(self, again=False):
        """Ada approves each request that she sees: once, or `again` if the chat shows no verdict."""
        for platform, post in self.posted():
            if found := re.search(r"Approval needed.*echo (\d+) .*[/!]tag approve (\w+)", post.text, re.S):
                said, sim = self.said[int(found[1])], self.sims[platform]
                if said.verdicts and not (again and not self._shows_verdict(sim, post, found[2])):
                    continue
                said.verdicts += 1
                if post.buttons and self.random.random() < 0.5:
                    sim.click(post, sim.people["Ada"], "Approve")
                else:
                    typed = self._new(sim, said.chat, "verdict")
                    typed.id = sim.say(said.chat, sim.people["Ada"], f"/tag approve {found[2]}", mention=True)

    def _shows_verdict(self, sim, card, request):
        if sim.platform == "chips" and "answer" in sim.workspace.cards.get(card.id, ()):
            return True
        return any(re.search(rf"(approved r|R)equest `?{request}", post.text) for post in list(sim.posted))

    def _new(self, sim, chat, kind):
        said = Said(next(self._numbers), sim.platform, chat, kind)
        self.said[said.number] = said
        return said

    def _to_search_for(self, chat):
        """Chatter from all through the run."""
        words = [f"C{said.number}" for said in self.owed() if (said.chat, said.kind) == (chat, "chatter")]
        return words[:: len(words) // _SEARCHES + 1]

    def _script(self, request):
        """Like a real model, it calls its tool afresh whenever a question is put to it again."""
        self.model_events["request"] += 1
        self.model.requests.clear()  # A long run would hold gigabytes of them.
        if codes := set(re.findall(r"\bE\d{5}\b", request.text)):
            self.shown_again |= codes & self.erased
            return " ".join(f"It is {code}." for code in sorted(codes))
        # Earlier questions come first, as context.
        numbers = re.findall(r"\bQ(\d{5})\b", request.user_text)
        if not numbers:
            return "Nobody asked for this."
        said = self.said[int(numbers[-1])]
        time.sleep(said.number % 5 / 20)
        answer = f"A{said.number}"
        if said.kind == "file":
            copy = re.search(rf"/[^\s'\"]*F{said.number}\.zip", request.user_text)
            answer += f"\nMEDIA:{copy[0]}" if copy else " cannot see its file"
        elif said.kind == "recall":
            words = self._to_search_for(said.chat)
            if words and not request.tool_results:
                return [tool_call(request, "read_history", query=word) for word in words]
            self.model_events["search"] += len(words)
            answer += " under an old config" * (self.instructions not in request.system)
            found = zip(words, request.tool_results, strict=True)
            answer += "".join(
                f" cannot find {word}" for word, result in found if f"way, {word}" not in result
            )
        elif said.kind == "reminder":
            if not request.tool_results:
                return tool_call(request, "task_create", title=f"R{said.number}", due="2s")
        elif said.kind != "plain" and "<troupe-approved-call>" not in request.user_text:
            if not request.tool_results:
                command = f"echo {said.number} >> {self.effects}; sleep 0.2"
                return Answer("Running it. ", [tool_call(request, "terminal", command=command)])
            if "waiting_for_approval" in request.tool_results[-1]:
                answer = f"W{said.number}"
        self.model_events["answer"] += 1
        return answer
