import io
import random

import pytest
from hermes_troupe.crypto import streams
from hermes_troupe.crypto.keys import Key, Keyring, Unreadable

KEY = bytes(32)
CHUNK = streams.CHUNK_BYTES


def sealed(data, piece=50_000):
    out = io.BytesIO()
    sealer = streams.Encryptor(KEY, out)
    for start in range(0, len(data), piece):
        sealer.write(data[start : start + piece])
    sealer.finish()
    return out.getvalue()


@pytest.mark.parametrize("size", [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK])
def test_a_file_comes_back_whole_however_it_was_written(size):
    data = random.Random(size).randbytes(size)
    assert sealed(data, 777) == sealed(data, 10**6)
    assert b"".join(streams.decrypt_chunks(KEY, io.BytesIO(sealed(data)))) == data


@pytest.mark.parametrize("damage", ["cut at a chunk", "cut inside", "extended", "reordered", "emptied"])
def test_a_damaged_file_leaves_no_plaintext(tmp_path, damage):
    whole, step = sealed(random.Random(0).randbytes(3 * CHUNK)), CHUNK + 16
    header, (first, second, third) = whole[: -3 * step], (whole[-n * step :][:step] for n in (3, 2, 1))
    (tmp_path / "sealed").write_bytes(
        {
            "cut at a chunk": header + first + second,
            "cut inside": whole[:-1],
            "extended": whole + b"x",
            "reordered": header + second + first + third,
            "emptied": header,
        }[damage]
    )
    with pytest.raises(Unreadable):
        streams.decrypt_file(KEY, tmp_path / "sealed", tmp_path / "plain")
    assert [path.name for path in tmp_path.iterdir()] == ["sealed"]


def test_sealed_bytes_open_only_in_their_place_and_not_after_their_key_is_destroyed(tmp_path):
    keyring = Keyring(tmp_path / "keys", None, tmp_path / "master")
    row = keyring.ensure("1-1").encrypt(b"words", "row 1")
    assert Keyring(tmp_path / "keys", None, tmp_path / "master").get("1-1").decrypt(row, "row 1") == b"words"
    with pytest.raises(Unreadable):
        keyring.get("1-1").decrypt(row, "row 2")
    keyring.destroy("1-1")
    with pytest.raises(Unreadable):
        keyring.ensure("1-1").decrypt(row, "row 1")


def test_a_machine_resumed_from_a_snapshot_repeats_no_nonce(monkeypatch):
    monkeypatch.setattr("ssl.RAND_bytes", bytes)
    monkeypatch.setattr("time.time_ns", iter([10**18, 10**18 + 1]).__next__)
    first, second = (Key(KEY).encrypt(b"the same", "here") for _ in range(2))
    monkeypatch.undo()
    assert first[:12] != second[:12]
