"""A troupe command that serves a page, run as its user runs it."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def serving(*args, env):
    """Yields the link that it prints. Ctrl-C must end it cleanly."""
    command = [Path(sys.executable).with_name("troupe"), *args]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(
                found[0] for line in process.stdout if (found := re.search(r"http\S+#token=\S+", line))
            )
        finally:
            process.send_signal(signal.SIGINT)
            status = process.wait(60)
    assert status == 0
