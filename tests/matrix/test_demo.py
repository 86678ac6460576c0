import os
import re
import sys
from dataclasses import replace
from subprocess import PIPE, STDOUT

import httpx
import psutil
import pytest
from lab.people import Person
from lab.server import ROOT
from lab.synapse import Account, Homeserver
from support.stage import eventually

pytestmark = [pytest.mark.matrix, pytest.mark.timeout(400)]


def test_a_guest_who_follows_the_kept_demo_is_answered_and_ctrl_c_leaves_nothing():
    command, env = [sys.executable, "-m", "lab.demo", "--keep"], {**os.environ, "PYTHONPATH": "tests"}
    with psutil.Popen(command, cwd=ROOT, env=env, stdout=PIPE, stderr=STDOUT, text=True) as demo:
        try:
            shown = ""
            while "Ctrl-C" not in shown:
                line = demo.stdout.readline()
                assert line, shown
                shown += line
            children = demo.children()
            homes = [child.cwd() for child in children]
            assert "I was given 3 screenshots, Ada's note, Ben's line" in shown
            answer = ask_as_guest(*re.findall(r"^  (?:Homeserver|Username|Password) +(\S+)", shown, re.M))
        finally:
            demo.terminate()
        assert demo.wait(60) == 0
    assert answer.was_encrypted
    assert "Images: 3" in answer.body
    assert len(children) == 2
    assert [child for child in children if child.is_running()] + list(filter(os.path.exists, homes)) == []


def ask_as_guest(url, user, password):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        synapse = Homeserver(http)
        account = synapse.log_in(Account(user, "Guest", password, device="", token=""))
        [room] = synapse.call(account, "GET", "sync")["rooms"]["invite"]
        bot = replace(account, id="@hermes:localhost", name="Hermes")
        with Person(synapse, account) as guest:
            guest.join(room)
            guest.say(room, "what do Ada's screenshots show?", mention=bot)
            return eventually(lambda: guest.messages(room, bot.id))[0]
