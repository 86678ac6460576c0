"""Results, and the Markdown that docs/performance.md holds."""

import os
import platform
import re
import sqlite3
import statistics
import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

USUAL_FLOOR = 50e-6
_SCALES = {"ms": 1e3, "µs": 1e6}


@dataclass(frozen=True)
class Result:
    measure: str
    # One for each run, in seconds where `unit` is a time.
    runs: list[float]
    unit: str
    at_most: float | None = None
    beside: str = ""
    # What the `websockets` loop took for a message, just before and after. Times are judged by it.
    floor: float = USUAL_FLOOR

    @property
    def value(self):
        return statistics.median(self.runs)

    @property
    def scaled(self):
        return self.value * USUAL_FLOOR / self.floor if self.unit in _SCALES else self.value

    @property
    def holds(self):
        return None if self.at_most is None else self.scaled <= self.at_most

    def as_json(self):
        unit = "s" if self.unit in _SCALES else self.unit
        return asdict(self) | {"unit": unit, "median": self.value, "scaled": self.scaled, "holds": self.holds}

    def cells(self):
        spread = f"{number(min(self.runs), self.unit)} to {number(max(self.runs), self.unit)}"
        return (
            self.measure,
            shown(self.value, self.unit),
            spread if len(self.runs) > 1 else "",
            shown(self.scaled, self.unit) if self.unit in _SCALES else "",
            "" if self.at_most is None else shown(self.at_most, self.unit),
            {True: "met", False: "**missed**", None: ""}[self.holds],
            self.beside,
        )


def number(value, unit):
    value *= _SCALES.get(unit, 1)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def shown(value, unit):
    return f"{number(value, unit)} {unit}"


def middle(values, unit):
    return shown(statistics.median(values), unit)


def ratios(these, those):
    """Run by run, since neighbours in time saw the same machine."""
    return [this / that for this, that in zip(these, those, strict=True)]


def markdown(results):
    lines = [("Measure", "Median", "Range", "Scaled", "At most", "Target", "Beside it"), ("---",) * 7]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [*lines, *(each.cells() for each in results)])


def file_system(folder):
    mounts = [each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)]
    return max(mounts, key=lambda each: len(each.mountpoint)).fstype


def machine(folder):
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {file_system(folder)} where a 4 KiB append and "
        f"its fsync take {middle(_fsyncs(folder), 'ms')}; Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}, Hermes {version('hermes-agent')}. "
        f"Other programs used {psutil.cpu_percent(1):.0f}% of the CPU just before the run."
    )


def stolen_since(before):
    """On a virtual machine, the host's other guests take time that no process here is charged for."""
    now = psutil.cpu_times()
    share = (now.steal - before.steal) / (sum(now) - sum(before))
    return f"The host withheld {share:.1%} of it during the run."


def _fsyncs(folder):
    with open(folder / "fsync", "wb", buffering=0) as file:
        for _ in range(50):
            start = time.monotonic()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            yield time.monotonic() - start
