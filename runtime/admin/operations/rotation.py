"""Replacing the master key, while no gateway runs."""

import secrets
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from dotenv import dotenv_values, set_key

from ....actors.store import keys
from ....actors.store.database import Store, StoreInUse, StoreRefused
from ....actors.store.folders import Folders
from ....actors.store.transaction import Tx
from ....crypto.keys import MASTER_KEY_VARIABLE, BadMasterKey, write_private
from ...core.config import Config
from .backups import master_secret
from .site import Refusal

NEW_KEY_VARIABLE = "TROUPE_NEW_MASTER_KEY"


@dataclass(frozen=True)
class Rotated:
    # The file that holds the new key. None where the operator must change the variable.
    place: Path | None
    old_key: Path | None


def place_of_key(config: Config) -> Path | None:
    """None if only the environment has it."""
    if not config.master_secret:
        return Folders(config.home).master_key
    dotenv = config.home / ".env"
    return dotenv if dotenv_values(dotenv, encoding="utf-8-sig").get(MASTER_KEY_VARIABLE) else None


async def rotate(config: Config) -> Rotated:
    folders, place = Folders(config.home), place_of_key(config)
    given = config.env.get(NEW_KEY_VARIABLE, "").strip()
    if not keys.has_data(folders):
        raise Refusal("nothing is stored yet, so there is no key to replace")
    if not (place or given):
        raise Refusal(
            f"the key comes from the environment, which troupe cannot change. Make a new one with "
            f"`openssl rand -hex 32`, keep it safe, and give it in {NEW_KEY_VARIABLE}"
        )
    new = given or secrets.token_hex(32)
    kept = (
        place and config.home / f"troupe-master.{time.strftime('%Y%m%d-%H%M%S')}.{secrets.token_hex(2)}.old"
    )

    def switch() -> None:
        if place and kept:
            content = _with_key(place, new) if config.master_secret else f"{new}\n".encode()
            write_private(kept, f"{master_secret(config).strip()}\n".encode())
            write_private(place.resolve(), content)

    def work(tx: Tx) -> None:
        if lost := keys.faults(tx)["lost"]:
            raise Refusal(f"{lost[0]['file']} is {lost[0]['problem']}; see `troupe doctor` first")
        if new == master_secret(config).strip():
            raise Refusal(f"{NEW_KEY_VARIABLE} holds the key that is in use")
        tx.keyring.rotate(new, switch)

    try:
        with Store(folders, config.master_secret) as store:
            await store.run(work)
    except StoreInUse:
        raise Refusal("stop the gateway first: `hermes gateway stop`") from None
    except (StoreRefused, BadMasterKey) as problem:
        raise Refusal(str(problem)) from None
    return Rotated(place, kept)


def _with_key(dotenv: Path, secret: str) -> bytes:
    """python-dotenv's own write is not synced, so it is given a copy to edit."""
    with tempfile.TemporaryDirectory(dir=dotenv.parent) as folder:
        copy = Path(folder, ".env")
        copy.write_text(dotenv.read_text("utf-8-sig"), "utf-8")
        set_key(copy, MASTER_KEY_VARIABLE, secret, quote_mode="auto")
        if dotenv_values(copy).get(MASTER_KEY_VARIABLE) != secret:
            raise Refusal(".env cannot hold that key as it is; make one with `openssl rand -hex 32`")
        return copy.read_bytes()
