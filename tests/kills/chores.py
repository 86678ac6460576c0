"""What an operator does meanwhile: reload the config, erase a person, replace the master key."""

import itertools
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

from hermes_troupe.actors.store.folders import Folders

# A member of Slack's last chat, where nobody else asks, since erasing withdraws the turns that saw them.
LEAVER = "U0LEAVER"
_LINES = 30


class Chores:
    """Each `begin_` returns once the work is under way, for the kill to strike it."""

    def __init__(self, gateway, traffic, wait):
        self._gateway, self._traffic, self._wait = gateway, traffic, wait
        self._folders = Folders(gateway.home)
        self._serials = itertools.count(10_000)
        self._erasing = None
        self._reloads_due = None

    def change_config(self):
        self._traffic.instructions = f"Edition {next(self._serials)}."
        block = {"extra": {"troupe": {"instructions": self._traffic.instructions}}}
        self._gateway.configure({"platforms": dict.fromkeys(self._traffic.sims, block)})

    def begin_reload(self):
        before = self._reloads()
        self._reloads_due = before + len(self._traffic.sims)
        self.change_config()
        self._wait(lambda: self._reloads() > before, pause=0.001)

    def reload(self):
        self.begin_reload()
        self._wait(lambda: self._reloads() >= self._reloads_due)

    def was_reloading(self):
        """Whether the kill left some platforms on the new config, and some on the old."""
        due, self._reloads_due = self._reloads_due, None
        return bool(due) and self._reloads() < due

    def begin_erasing(self):
        slack, chat = self._traffic.sims["slack"], self._traffic.spare_chat
        words = [f"E{next(self._serials)}" for _ in range(_LINES)]
        for word in words[:-1]:
            slack.say(chat, LEAVER, f"my code is {word}")
        slack.say(chat, LEAVER, f"and the others? Mine is {words[-1]}", mention=True)
        self._wait(lambda: any(words[-1] in post.text for post in list(slack.posted)))
        noted = _stamp(self._folders.forgotten)
        self._erasing = self._start("forget", "--person", f"slack/{LEAVER}", "--yes"), words
        self._wait(lambda: _stamp(self._folders.forgotten) != noted, pause=0.001)

    def finish_erasing(self):
        """After the kill, as the manual says: run it again if it was cut short. Says whether it was."""
        if not self._erasing:
            return False
        (command, words), self._erasing = self._erasing, None
        if was_cut := command.wait() != 0:
            assert self._start(*command.args[1:]).wait() == 0
        self._traffic.erased.update(words)
        return was_cut

    def kill_a_rotation(self, delay):
        """The next gateway must open everything, with whichever key is then in place."""
        before = _stamp(self._folders.keys)
        command = self._start("keys", "rotate", "--yes")
        self._wait(lambda: _stamp(self._folders.keys) != before, alive=False, pause=0.0005)
        time.sleep(delay)
        command.kill()
        command.wait()
        return any(self._folders.keys.glob("*rotation*"))

    def left_of_the_erased(self):
        """Our rows, since all in their chat came from their words, and those words in Hermes's database."""
        theirs = "conversation IN (SELECT id FROM conversations WHERE chat = ?)"
        rows = [
            rows
            for rows in ("messages WHERE body IS NOT NULL", "memories WHERE true", "indexed_lines WHERE true")
            if self._query(f"SELECT 1 FROM {rows} AND {theirs}", self._traffic.spare_chat)
        ]
        transcripts = b"".join(file.read_bytes() for file in self._gateway.home.glob("state.db*"))
        return [*rows, *(word for word in self._traffic.erased if f"is {word}".encode() in transcripts)]

    def _start(self, *args):
        gateway = self._gateway
        with (gateway.root / "gateway.out").open("ab") as log:
            command = [gateway.hermes.with_name("troupe"), *args]
            return subprocess.Popen(command, env=gateway.env, stdout=subprocess.DEVNULL, stderr=log)

    def _reloads(self):
        return self._query("SELECT count(*) FROM audit WHERE event = 'config'")[0][0]

    def _query(self, sql, *params):
        """Read-only, so that closing leaves the log for the next gateway to recover."""
        with closing(sqlite3.connect(f"{self._folders.database.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute(sql, params).fetchall()


def _stamp(path):
    with suppress(FileNotFoundError):
        return path.stat().st_mtime_ns
