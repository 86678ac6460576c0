"""Our encodings against other people's. No server is needed."""

import json
import os
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hermes_troupe.platforms.matrix.encryption import attachments, secret_storage
from hermes_troupe.platforms.matrix.encryption.encoding import decode, encode, is_signed, signed
from hermes_troupe.platforms.port import Unavailable
from nio.crypto.attachments import decrypt_attachment, encrypt_attachment

MAUTRIX = json.loads((Path(__file__).parent / "mautrix-vectors.json").read_text())
DATA = os.urandom(100_003)


def test_signatures_are_those_of_the_specifications_appendix():
    key = Ed25519PrivateKey.from_private_bytes(decode("YJDBA9Xnr2sVqXD9Vj7XVUnmFZcZrlw8Md7kMW+3XA1"))
    public = encode(key.public_key().public_bytes_raw())
    value = signed({"two": "Two", "one": 1}, "domain", "1", key.sign)
    expected = "KqmLSbO39/Bzb0QIYE82zqLwsA+PDzYIpIRA2sRQ4sL53+sN6/fpNSoqE7BP7vBZhG6kYdD13EIMJpvhJI+6Bw"
    assert value["signatures"] == {"domain": {"ed25519:1": expected}}
    assert is_signed(value | {"unsigned": {"age": 1}}, "domain", "1", public)
    assert not is_signed(value | {"one": 2}, "domain", "1", public)


def test_secret_storage_reads_and_writes_what_mautrix_does():
    key, data = secret_storage.read_recovery_key(MAUTRIX["recovery_key"]), MAUTRIX["account_data"]
    assert (encode(key), secret_storage.write_recovery_key(key)) == (MAUTRIX["key"], MAUTRIX["recovery_key"])
    key_id = data["m.secret_storage.default_key"]["key"]
    assert secret_storage.fits(key, data[f"m.secret_storage.key.{key_id}"])
    assert not secret_storage.fits(bytes(32), data[f"m.secret_storage.key.{key_id}"])
    for usage, seed in MAUTRIX["seeds"].items():
        name = f"m.cross_signing.{usage}"
        stored = data[name]["encrypted"][key_id]
        assert secret_storage.decrypt(key, name, stored) == seed.encode()
        assert secret_storage.encrypt(key, name, seed.encode(), decode(stored["iv"])) == stored
        with pytest.raises(ValueError, match="wrong key"):
            secret_storage.decrypt(key, "another name", stored)


def test_a_mistyped_recovery_key_is_noticed():
    good = MAUTRIX["recovery_key"]
    for bad in (good[:-1], good[:-1] + "w", good + "1", good.replace("8", "0"), "a passphrase"):
        with pytest.raises(ValueError, match=r"not a recovery key|not found"):
            secret_storage.read_recovery_key(bad)


async def pieces(data):
    for start in range(0, len(data), 4099):
        yield data[start : start + 4099]


async def download(file, ciphertext):
    written = []

    async def stream(write):
        async for piece in pieces(ciphertext):
            await write(piece)

    async def write(piece):
        written.append(piece)

    await attachments.download(file, stream, write)
    return b"".join(written)


async def test_files_cross_to_and_from_nio():
    upload = attachments.Upload()
    ciphertext = b"".join([piece async for piece in upload.encrypt(pieces(DATA))])
    file = upload.describe("mxc://localhost/a")
    assert decrypt_attachment(ciphertext, file["key"]["k"], file["hashes"]["sha256"], file["iv"]) == DATA
    ciphertext, file = encrypt_attachment(DATA)
    assert await download(file, ciphertext) == DATA


async def test_a_file_that_was_altered_or_has_a_bad_key_is_unavailable():
    ciphertext, file = encrypt_attachment(DATA)
    for altered in (ciphertext[:-1], bytes([ciphertext[0] ^ 1]) + ciphertext[1:]):
        with pytest.raises(Unavailable, match="hash differs"):
            await download(file, altered)
    for change in ({"hashes": {}}, {"iv": "AAAA"}, {"iv": 1}, {"key": None}):
        with pytest.raises(Unavailable, match="malformed"):
            await download(file | change, ciphertext)
