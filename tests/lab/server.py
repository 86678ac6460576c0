"""Someone else's server program, run on loopback in a throwaway folder."""

import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[2]
START_DEADLINE = 180


class ServerError(Exception):
    pass


class Server:
    """Serves at `url` while entered. A subclass gives the command, and the make target that installs it."""

    program: Path
    install: str

    def command(self):
        raise NotImplementedError

    def __enter__(self):
        if not self.program.exists():
            raise ServerError(f"{self.program} is missing. Install it with: make {self.install}")
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="troupe-lab-")))
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.port = probe.getsockname()[1]
            self.url = f"http://127.0.0.1:{self.port}"
            self.http = stack.enter_context(httpx.Client(base_url=self.url, trust_env=False, timeout=60))
            self._process = None
            stack.callback(self.stop)
            self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exc_info):
        self._stack.close()

    def start(self):
        """Also after `stop`, on the same port and with the same data."""
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                self.command(),
                cwd=self.folder,
                env={"HOME": str(self.folder), "LANG": "C.UTF-8"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + START_DEADLINE
        while not self._is_healthy():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise ServerError(f"{self.program.name} did not start. Its log ends:\n{self.log()[-3000:]}")
            time.sleep(0.1)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def _is_healthy(self):
        try:
            return self.http.get("/health").is_success
        except httpx.TransportError:
            return False
