"""The other Matrix tests believe the people's clients, so those are checked against the server."""

import json

import pytest
from support.stage import eventually

pytestmark = pytest.mark.matrix


@pytest.mark.parametrize("encrypted", [True, False])
def test_people_read_each_other_and_the_server_reads_only_open_rooms(person, encrypted):
    ada, ben = person("Ada"), person("Ben")
    room = ada.create_room("Ops", invite=[ben.id], encrypted=encrypted)
    ben.join(room)
    asked = ada.say(room, "the word is quince", mention=ben)
    ben.upload(room, "a.png", "image/png", b"pixels", thread=asked)

    [heard] = eventually(lambda: ben.messages(room, ada.id))
    [file] = eventually(lambda: ada.messages(room, ben.id))
    assert (heard.body, heard.was_encrypted) == ("Ben: the word is quince", encrypted)
    assert (ada.download(file), file.relation["event_id"]) == (b"pixels", asked)
    assert ("file" in file.content) == encrypted
    assert ("quince" in json.dumps(ada.call("GET", f"rooms/{room}/messages", dir="b"))) != encrypted
