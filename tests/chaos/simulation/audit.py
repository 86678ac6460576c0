"""The promises that show only in what the gateway keeps, or once it has come to rest."""

from math import inf

from hermes_troupe.actors.model.phrases import phrase
from hermes_troupe.actors.store import chats

from .history import words_in
from .machine import DAY
from .people import ACTIVE, LIMITED, OBSERVED, OTHER, TIER0_SECONDS
from .promises import WIPES

_SEALED_TABLES = ("messages", "inbox", "turns", "outbox", "memories", "approvals", "jobs")
_ENDINGS = (
    "failed",
    "clarify_lapsed",
    "timed_out",
    "interrupted",
    "interrupted_after_effects",
    "interrupted_by_withdrawal",
)
_ENDING_TEXTS = tuple(phrase("en", key, count="\0").partition("\0")[0] for key in _ENDINGS)


class Audit:
    def __init__(self, machine, promises, agent):
        self._machine = machine
        self._promises = promises
        self._agent = agent
        self._history = machine.history
        self._require = machine.history.require

    def acknowledged_is_stored(self):
        query = "SELECT id FROM messages WHERE body IS NOT NULL"
        stored = set(self._machine.tx.column(query))
        for chat in (*ACTIVE, OBSERVED):
            for said in self._history.said(chat, "chatter", "question"):
                kept = said.id in stored or said.acked == inf or self._promises.may_be_gone(said)
                self._require(kept, "Once", said, "was acknowledged and is not stored")

    def what_is_left_undone(self):
        for table, unfinished in (
            ("inbox", "state != 'done'"),
            ("turns", "body IS NOT NULL"),
            ("outbox", "body IS NOT NULL"),
            ("media", "state = 'wanted'"),
            ("purges", "1"),
            ("drafts", "1"),
            ("unindexed", "1"),
        ):
            if self._machine.tx.value(f"SELECT 1 FROM {table} WHERE {unfinished}"):
                return table
        return None

    def each_question_got_one_answer(self):
        history, promises = self._history, self._promises
        for chat in ACTIVE:
            for asked in history.said(chat, "question"):
                told = promises.outcomes(asked)
                endings = [text for text in told if text.startswith(("answer", *_ENDING_TEXTS))]
                approvals = {yes.about for yes in history.said(chat, "approve")}
                continuations = len(approvals & promises.cards_of(asked))
                self._require(len(endings) <= 1 + continuations, "Once", asked, "got", endings)
                self._require(endings or self._may_go_unanswered(asked), "Once", asked, "got no answer")

    def _may_go_unanswered(self, asked):
        history, chat = self._history, asked.chat
        return (
            self._promises.may_be_wiped(asked)
            or self._promises.is_late(asked)
            or any(said.about is asked for said in history.said(chat, "delete"))
            or any(not stop.precedes(asked) for stop in history.said(chat, "stop"))
            or self.was_over_budget(asked)
            or self._verdict_on(asked) == "clarified"
            or self._was_undeliverable_for_a_day(asked)
        )

    def _was_undeliverable_for_a_day(self, asked):
        query = """SELECT 1 FROM outbox o JOIN turns t ON t.id = o.turn
                   WHERE t.message = ? AND o.state = 'refused' AND o.reason LIKE 'gave up%'"""
        return self._history.furthest > asked.at + DAY and self._machine.tx.value(query, asked.id)

    def _verdict_on(self, asked):
        return self._machine.tx.value("SELECT rule FROM inbox WHERE id = ?", asked.id)

    def was_over_budget(self, asked):
        query = "SELECT 1 FROM turns WHERE message = ? AND state = 'refused' AND reason LIKE '%budget%'"
        return asked.chat == LIMITED and self._machine.tx.value(query, asked.id)

    def _texts_kept(self):
        """Each as (where, chat, text). It opens every row with the gateway's own keys."""
        tx = self._machine.tx
        for conversation in chats.every(tx):
            for table in _SEALED_TABLES:
                query = f"SELECT id, body FROM {table} WHERE conversation = ? AND body IS NOT NULL"
                for row, body in tx.all(query, conversation.id):
                    text = tx.keyring.get(conversation.key_name).decrypt(body, f"{table} row {row}").decode()
                    yield table, (conversation.platform, conversation.external_id), text
        for transcript in self._agent.transcripts.values():
            for word in words_in("\n".join(transcript)):
                yield "a transcript", self._history.by_word[word].chat, word

    def nothing_is_left_of(self, platform, person):
        for where, chat, text in self._texts_kept():
            for word in words_in(text) if chat[0] == platform else ():
                said = self._history.by_word[word]
                message = said.about if said.kind == "edit" else said
                # As after a deletion, what was repeated at second hand is recognised only by the message's
                # text.
                has_expired = self._history.furthest >= message.at + TIER0_SECONDS - 3600
                is_excused = has_expired and where != "a transcript"
                is_fine = message.event.author != person or is_excused
                self._require(is_fine, "Forgetful", word, "of", said, "outlived erasure in", where)

    def withdrawn_words_are_gone(self):
        """From the store, and from what lies beside it in clear."""
        folders, check = self._machine.folders, self._promises.check_words
        now, known = self._promises.mark().position, chats.every(self._machine.tx)
        for where, chat, text in self._texts_kept():
            self._require(chat != OTHER, "Forgetful", "text is kept of", chat)
            check(where, chat, text, now)
        for conversation in known:
            chat = (conversation.platform, conversation.external_id)
            for path in folders.workspace(conversation.id, 0).parent.glob(f"{conversation.id}-*/*"):
                check("a workspace", chat, path.read_text(), now, kinds=WIPES)
        keys = {path.stem for path in folders.keys.glob("*.key")} - {"store"}
        self._require(keys <= {each.key_name for each in known}, "Forgetful", "an old key is left")

    def nothing_is_readable(self):
        folders = self._machine.folders
        for path in (
            *folders.data.glob("troupe.db*"),
            *folders.media.iterdir(),
            *folders.scratch.glob("*/*"),
        ):
            data = path.read_bytes()
            readable = b"zq" in data and any(word.encode() in data for word in self._history.by_word)
            self._require(not readable, "Forgetful", "chat text is readable in", path.name)

    def tier0_has_expired(self, since):
        """Of what was there before `since`."""
        machine = self._machine
        left = machine.tx.column("SELECT id FROM messages WHERE body IS NOT NULL AND at < ?", since)
        self._require(not left, "Forgetful", "still there after their time:", *left)
        query = "SELECT 1 FROM postings WHERE line NOT IN (SELECT seq FROM messages WHERE body IS NOT NULL)"
        self._require(not machine.tx.value(query), "Forgetful", "the index outlived a message")
        query = """SELECT 1 FROM archives a WHERE lines !=
                   (SELECT count(*) FROM messages WHERE conversation = a.conversation AND body IS NOT NULL)"""
        self._require(not machine.tx.value(query), "In context", "an archive is miscounted")
        self._require(not any(machine.folders.media.iterdir()), "Forgetful", "a file outlived its message")
