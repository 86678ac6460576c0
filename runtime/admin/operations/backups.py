"""Making a backup, at any time, and loading one while no gateway runs."""

import tempfile
import time
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ....actors.store import backup, chats, keys
from ....actors.store.database import Store, StoreInUse, StoreRefused
from ....actors.store.folders import Folders
from ....actors.store.transaction import Tx
from ....actors.turns import lifecycle
from ....crypto.keys import MASTER_KEY_VARIABLE, STORE_KEY, BadMasterKey, sync_folder
from ...core.config import Config, PlatformConfig
from . import archive, people
from .queues import CURSOR_PREFIX
from .site import Refusal, Site, operation


@operation
async def create(site: Site, destination: str) -> int:
    """Returns the file's size."""
    path, folders = Path(destination), site.store.folders
    if path.exists():
        raise Refusal(f"{path} exists already")
    try:
        snapshot = await site.store.read(backup.snapshot)
        await site.store.offload(lambda: archive.write(path, snapshot, folders.media))
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from None
    return path.stat().st_size


@dataclass(frozen=True)
class Restored:
    made_at: float
    # What was under way, and now waits for a person.
    stood_down: dict[str, int]
    # Whether the store that it replaced could say what has been erased since.
    erased_again: bool


async def restore(config: Config, source: Path, replace: bool, old_key: str | None = None) -> Restored:
    """The copy is checked and made safe beside the data folder, and only then takes its place."""
    live = Folders(config.home)
    if source.is_dir():
        raise Refusal(f"{source} is a folder. Name a backup's file, such as troupe-<date>-<time>.tar.gz")
    if keys.has_data(live) and not replace:
        raise Refusal(
            f"{live.data} holds data. Pass --replace to delete it, after `troupe backup` if in doubt"
        )
    secret = master_secret(config)
    live.data.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as held:
        beside = live.data.resolve().parent
        staged = Folders(Path(held.enter_context(tempfile.TemporaryDirectory(".restore", "troupe.", beside))))
        erasures, live_identity = await _lock_and_read(live, secret, held)
        made_at = archive.unpack(source, staged)
        try:
            with Store(staged, old_key or secret) as store:
                if old_key:
                    await store.run(lambda tx: tx.keyring.rotate(secret.strip(), lambda: None))
                # A store that was begun afresh knows nothing of what the backup's was told to erase.
                erased_again = erasures is not None and await store.run(_identity) == live_identity
                workspaces = await store.run(_follow_erasures, staged, erasures)
                await people.erase_again(Site(store, config), live)
                stood_down = await store.run(_stand_down, config)
        except BadMasterKey as problem:
            raise Refusal(str(problem)) from None
        except StoreRefused as refusal:
            raise Refusal(f"{source} cannot be loaded: {_cause(refusal, config, bool(old_key))}") from None
        _set_aside_workspaces(live, keep=workspaces)
        target = live.data.resolve()
        if target.exists():
            target.rename(staged.home / "replaced")
        staged.data.rename(target)
        sync_folder(beside)
    return Restored(made_at, stood_down, erased_again)


def _identity(tx: Tx) -> str:
    return tx.keyring.get(STORE_KEY).digest(b"identity")


def master_secret(config: Config) -> str:
    path = Folders(config.home).master_key
    if not (config.master_secret or path.exists()):
        raise Refusal(
            f"the backup needs its master key: put that file at {path}, or set {MASTER_KEY_VARIABLE}"
        )
    return config.master_secret or path.read_text("utf-8-sig", "replace").strip() or " "


def _cause(refusal: StoreRefused, config: Config, with_old_key: bool) -> str:
    """The staged store was handed its key as a value, wherever that came from."""
    source = MASTER_KEY_VARIABLE if config.master_secret else str(Folders(config.home).master_key)
    cause = str(refusal.__cause__).replace(MASTER_KEY_VARIABLE, "--old-key" if with_old_key else source)
    is_other_key = isinstance(refusal.__cause__, BadMasterKey) and not with_old_key
    return f"{cause}. For a backup from before a rotation, pass --old-key" if is_other_key else cause


async def _lock_and_read(
    live: Folders, secret: str, held: ExitStack
) -> tuple[list[backup.Erasures] | None, str]:
    """None if there is no store, or one that cannot be opened, and so no gateway either."""
    if not keys.has_data(live):
        return None, ""
    try:
        store = held.enter_context(Store(live, secret))
    except StoreInUse:
        raise Refusal("stop the gateway first: `hermes gateway stop`") from None
    except StoreRefused:
        return None, ""
    return await store.run(lambda tx: (backup.erasures(tx) if backup.is_intact(tx) else None, _identity(tx)))


def _follow_erasures(tx: Tx, staged: Folders, erasures: list[backup.Erasures] | None) -> set[str]:
    """Returns the workspaces that still belong to the same chat."""
    if not backup.is_intact(tx):
        raise Refusal("the database in the backup is damaged")
    workspaces = {known.key_name for known in chats.every(tx)} if erasures is None else set()
    for since in erasures or ():
        if backup.erase_again(tx, since, lifecycle.clear).key_name == since.chat.key_name:
            workspaces.add(since.chat.key_name)
    backup.drop_missing_media(tx, staged.media)
    return workspaces


def _stand_down(tx: Tx, config: Config) -> dict[str, int]:
    for name, platform in config.platforms.items():
        for chat in platform.policy.settings.enabled_chats if isinstance(platform, PlatformConfig) else ():
            chats.ensure(tx, name, chat)
    return backup.stand_down(tx, CURSOR_PREFIX, lifecycle.interrupt_all)


def _set_aside_workspaces(live: Folders, keep: Collection[str]) -> None:
    """They go by a conversation's number, which the restored store may give to another chat."""
    root = live.operator_workspace.parent
    for workspace in root.glob("[0-9]*-[0-9]*"):
        if workspace.name not in keep:
            workspace.rename(root / f"before-restore-{time.time():.0f}-{workspace.name}")
