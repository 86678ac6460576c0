"""Measure the selector against simple baselines, and its cost in CPU.

    python bench/evidence/measure.py [DATA/dev]

Without a folder of labelled logs it measures the scenes in tests/evidence/scenes/ only.
"""

import argparse
import math
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import mean, median, quantiles

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from hermes_troupe.actors.history.evidence.model import BUDGET, WINDOW, Line, Media
from hermes_troupe.actors.history.evidence.selector import select
from hermes_troupe.actors.history.evidence.words import terms
from logs import Log, read_logs, unaddressed
from support.scenes import Scene, behind_a_backlog, f1, read_scenes

LATE = 5  # lines between a question and the nearest line that it answers

Picks = tuple[set[str], set[str]]
Selector = Callable[[Sequence[Line], Line], Picks]


def troupe(history: Sequence[Line], ask: Line) -> Picks:
    selection = select(history, ask)
    return {pick.id for pick in selection.messages}, {pick.id for pick in selection.media}


def last_eight(history: Sequence[Line], ask: Line) -> Picks:
    return _with_media(history[-BUDGET:])


def bm25(history: Sequence[Line], ask: Line) -> Picks:
    counts = [_counts(line.text) for line in history]
    usual = mean(count.total() for count in counts) or 1
    scores = [0.0] * len(history)
    for term in _counts(ask.text):
        hits = [n for n, count in enumerate(counts) if term in count]
        rarity = math.log(1 + (len(counts) - len(hits) + 0.5) / (len(hits) + 0.5))
        for n in hits:
            uses = counts[n][term]
            scores[n] += rarity * uses * 2.2 / (uses + 0.3 + 0.9 * counts[n].total() / usual)
    return _with_media([history[n] for n in sorted(range(len(history)), key=scores.__getitem__)[-BUDGET:]])


@cache
def _counts(text: str) -> Counter:
    return Counter(terms(text))


def _with_media(lines: Sequence[Line]) -> Picks:
    return {line.id for line in lines}, set([item.id for line in lines for item in line.media][-BUDGET:])


SELECTORS: dict[str, Selector] = {"BM25": bm25, "last 8": last_eight, "troupe": troupe}


def asks(logs: Sequence[Log]) -> Iterator[tuple[Log, list[Line], Line]]:
    for log in logs:
        for n, line in enumerate(log.lines):
            if line.id in log.asks:
                yield log, log.lines[max(0, n - WINDOW) : n], unaddressed(line)


def on_logs(selector: Selector, logs: Sequence[Log]) -> dict[str, float]:
    marks = defaultdict(list)
    for log, history, ask in asks(logs):
        picks, _ = selector(history, ask)
        same = [line for line in history if log.conversation.get(line.id) == log.conversation[ask.id]]
        score = f1(picks, {line.id for line in same[-BUDGET:]}, {line.id for line in same})
        marks["f1"].append(score)
        parents = {line.id for line in history}.intersection(log.parents[ask.id])
        if parents:
            marks["parent_recall"].append(bool(picks & parents))
        if (parents or {line.id for line in same}).isdisjoint(line.id for line in history[1 - LATE :]):
            marks["late_f1"].append(score)
        if all(line.author != ask.author for line in same):
            marks["newcomer_f1"].append(score)
    return {name: mean(values) for name, values in sorted(marks.items())}


def on_scenes(selector: Selector, scenes: Sequence[Scene]) -> dict[str, float]:
    results = [(scene, *selector(scene.history, scene.ask)) for scene in scenes]
    return {
        "media_exact": mean(media == scene.media for scene, _, media in results),
        "f1": mean(f1(picks, scene.needed, scene.harmless) for scene, picks, _ in results),
    }


def cost(questions: Sequence[tuple[Sequence[Line], Line]]) -> dict[str, float]:
    select(*questions[0])  # loads the weights
    spent = []
    for history, ask in questions:
        start = time.process_time()
        select(history, ask)
        spent.append(1000 * (time.process_time() - start))
    return {"mean_ms": mean(spent), "median_ms": median(spent), "p95_ms": quantiles(spent, n=20)[-1]}


def costs(logs: Sequence[Log]) -> Iterator[tuple[str, dict[str, float]]]:
    full = [(history, ask) for _, history, ask in asks(logs) if len(history) == WINDOW][::4]
    yield "50 lines", cost([(history[-50:], ask) for history, ask in full])
    yield "500 lines", cost(full)
    yield "5,000 lines", cost([(history * 10, ask) for history, ask in full])
    yield "500 lines, a tenth with a file", cost([(_with_files(history), ask) for history, ask in full])
    for language in ("en", "zh"):
        scenes = [scene for scene in read_scenes("tuning") if scene.language == language]
        lines = [line for scene in scenes for line in scene.history] * 5
        busy = [replace(line, id=f"old{n}", at=20 * n) for n, line in enumerate(lines[:WINDOW])]
        questions = [(busy, replace(scene.ask, at=20 * WINDOW)) for scene in scenes]
        yield f"500 lines of scenes, {language}", cost(questions)


def _with_files(history: Sequence[Line]) -> list[Line]:
    return [
        line if n % 10 else replace(line, media=(Media(f"file{n}", "file", f"notes-{n}.pdf"),))
        for n, line in enumerate(history)
    ]


def show(label: str, figures: dict[str, float]) -> None:
    print(f"{label:36}", "  ".join(f"{name} {value:.3f}" for name, value in figures.items()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, help="holds transcript.jsonl.gz and gold.jsonl.gz")
    folder = parser.parse_args().folder
    groups = {name: read_scenes(name) for name in ("tuning", "awkward", "interleaved", "held-out")}
    groups["held-out, with a backlog"] = behind_a_backlog(groups["held-out"])
    for group, scenes in groups.items():
        for name, selector in SELECTORS.items():
            show(f"{group}, {name}", on_scenes(selector, scenes))
    if folder:
        logs = read_logs(folder)
        for name, selector in SELECTORS.items():
            show(f"logs, {name}", on_logs(selector, logs))
        for label, figures in costs(logs):
            show(label, figures)


if __name__ == "__main__":
    main()
