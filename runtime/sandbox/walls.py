"""The command line that puts a program in a sandbox: bubblewrap on Linux, `sandbox-exec` on macOS."""

import json
import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ...actors.model.settings import Sandbox
from . import syscalls

MAX_PROCESSES = 128
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# Not all of /etc, which holds the host's secrets.
_FROM_ETC = ("alternatives", "fonts", "ld.so.cache", "localtime", "matplotlibrc", "mime.types")
_FOR_NETWORK = (
    "ca-certificates",
    "hosts",
    "nsswitch.conf",
    "pki/ca-trust",
    "pki/tls/certs",
    "resolv.conf",
    "ssl/certs",
)
_MAC_SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/System",
    "/Library/Developer",
    "/Library/Frameworks",
    "/opt/homebrew",
)
_OWN_BIN = "/sandbox/bin"
INSTALL = "Install bubblewrap 0.8 or later, as with `apt install bubblewrap` or `dnf install bubblewrap`."
NAMESPACES = (
    "It needs bubblewrap 0.8 or later, and user namespaces. On Ubuntu 24.04 and later, "
    "load AppArmor's profile "
    "bwrap-userns-restrict, or set kernel.apparmor_restrict_unprivileged_userns=0. In Docker, run with "
    "--security-opt seccomp=unconfined, apparmor=unconfined and systempaths=unconfined."
)


class CannotStart(Exception):
    def __init__(self, why: str, fix: str) -> None:
        super().__init__(why)
        self.fix = fix


@dataclass(frozen=True, slots=True)
class Walls:
    """What one chat's sandbox can see. All paths are resolved."""

    settings: Sandbox
    hermes_home: Path
    folder: Path
    attachments: Path

    def command(
        self, program: list[str], workdir: Path, share: Callable[[bytes], int], is_full: bool = False
    ) -> list[str]:
        """`share` gives a descriptor from which the child can read these bytes. Raises `CannotStart`."""
        for path in map(Path, self.settings.read_only):
            if not path.exists():
                raise CannotStart(
                    f"sandbox.read_only lists {path}, which does not exist", "Correct the path."
                )
            if self._is_private(path.resolve()):
                why = f"sandbox.read_only lists {path}, which holds Hermes's own data"
                raise CannotStart(why, "List a folder apart from Hermes's home.")
        # Inside the sandbox, so that its processes are counted apart from the gateway's.
        file_kb = 0 if is_full else self.settings.disk_mb * 1024
        limits = f"ulimit -c 0 -d {self.settings.memory_mb * 1024} -f {file_kb}"
        if sys.platform == "darwin":
            return self._on_macos(limits, program, workdir)
        inside = ["bash", "-c", f'{limits} -u {2 * MAX_PROCESSES} && exec "$@"', "sandbox", *program]
        return [*self._on_linux(share), "--chdir", str(workdir), *inside]

    def environment(self) -> dict[str, str]:
        extra = [str(Path(path, "bin")) for path in self.settings.read_only]
        scratch = str(self.folder / ".tmp") if sys.platform == "darwin" else "/tmp"
        path = [*extra, "/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", _OWN_BIN]
        return {
            "PATH": os.pathsep.join(path),
            **dict.fromkeys(("HOME", "TMPDIR"), scratch),
            "LANG": "C.UTF-8",
            "MPLBACKEND": "Agg",
            "PYTHONUNBUFFERED": "1",
            # Else numpy reserves memory for each of the machine's cores.
            "OPENBLAS_NUM_THREADS": "1",
        }

    def _is_private(self, path: Path) -> bool:
        """A named profile lies within the home that holds all the others."""
        home = self.hermes_home
        root = home.parent.parent if home.parent.name == "profiles" else home
        return (
            root.is_relative_to(path) or path.is_relative_to(root) or path.parts[1:2] in (("proc",), ("run",))
        )

    def _on_linux(self, share: Callable[[bytes], int]) -> Iterator[str]:
        if not (bwrap := shutil.which("bwrap")):
            raise CannotStart("bubblewrap is not installed", INSTALL)
        if not (forbidden := syscalls.program(platform.machine())):
            raise CannotStart(f"{platform.machine()} is not supported", "Use an x86-64 or ARM64 machine.")
        yield from (
            bwrap,
            "--unshare-all",
            "--unshare-user",
            "--disable-userns",
            "--uid",
            "1000",
            "--gid",
            "1000",
        )
        yield from ("--cap-drop", "ALL", "--die-with-parent", "--new-session", "--hostname", "sandbox")
        yield from ("--seccomp", str(share(forbidden)), *(["--share-net"] if self.settings.network else []))
        yield from ("--proc", "/proc", "--dev", "/dev")
        in_memory = str(min(self.settings.memory_mb // 2, self.settings.disk_mb) * 2**20)
        yield from ("--size", in_memory, "--tmpfs", "/tmp", "--size", str(2**24), "--tmpfs", "/dev/shm")
        etc = [f"/etc/{name}" for name in (*_FROM_ETC, *(_FOR_NETWORK if self.settings.network else ()))]
        for path in (*_SYSTEM, *etc):
            yield from ("--ro-bind-try", path, path)
        for private in (self.hermes_home, Path.home().resolve()):
            if any(private.is_relative_to(path) for path in _SYSTEM):
                yield from ("--size", "4096", "--tmpfs", str(private))
        yield from ("--ro-bind-data", str(share(b"member:x:1000:1000::/tmp:/bin/bash\n")), "/etc/passwd")
        # Where the system has no Python, the gateway's own is lent, without its packages.
        python = shutil.which("python3", path="/usr/local/bin:/usr/bin")
        for path in (*self.settings.read_only, *([] if python else [sys.base_prefix])):
            yield from ("--ro-bind", path, path)
        for name in ("python", "python3"):
            yield from ("--symlink", python or f"{sys.base_prefix}/bin/python3", f"{_OWN_BIN}/{name}")
        yield from ("--ro-bind", str(self.attachments), str(self.attachments))
        yield from ("--bind", str(self.folder), str(self.folder), "--remount-ro", "/dev", "--remount-ro", "/")

    def _on_macos(self, limits: str, program: list[str], workdir: Path) -> list[str]:
        def under(*paths: object) -> str:
            return " ".join(f"(subpath {json.dumps(str(path), ensure_ascii=False)})" for path in paths)

        readable = under(*_MAC_SYSTEM, "/dev", "/private/var/db/dyld", *self.settings.read_only)
        profile = f"""(version 1) (deny default)
            (allow process-exec process-fork sysctl-read file-read-metadata)
            (allow signal process-info* (target same-sandbox)) (allow file-read* (literal "/") {readable})
            (deny file-read* {under(self.hermes_home)})
            (allow file-read* {under(self.folder, self.attachments)})
            (allow file-write* (literal "/dev/null") {under(self.folder)})
            (deny file-write-create (vnode-type SYMLINK) (vnode-type FIFO))"""
        if self.settings.network:
            profile += '(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))'
        # Nothing there ends a process with its parent, so a watchdog outside the sandbox does.
        watched = 'while kill -0 $PPID; do sleep 1; done >/dev/null 2>&1 && kill -9 0 & exec "$@"'
        inside = [
            "bash",
            "-c",
            f'{limits} 2>/dev/null; mkdir -p "$TMPDIR"; cd "$0" && exec "$@"',
            str(workdir),
        ]
        return ["/bin/sh", "-c", watched, "sh", "/usr/bin/sandbox-exec", "-p", profile, *inside, *program]
