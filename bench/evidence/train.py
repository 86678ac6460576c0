"""Fit the ranker's three networks on labelled chat logs, and write weights.json.

    python bench/evidence/train.py DATA/train

The same data and the versions in bench/requirements-train.txt give the same file on the same kind of CPU.
On another, OpenBLAS rounds differently, and the weights drift apart.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The order of a parallel sum would show in the weights.

import argparse
import json
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fitting import Examples, chance_gradient, choice_gradient, fit
from hermes_troupe.actors.history.evidence.features import Survey
from hermes_troupe.actors.history.evidence.model import BUDGET, Line
from hermes_troupe.actors.history.evidence.network import Network, Options
from hermes_troupe.actors.history.evidence.ranker import finalists
from hermes_troupe.actors.history.evidence.remarks import remark
from hermes_troupe.actors.history.evidence.strands import REACH, Strands
from logs import Log, quieter, read_logs, thinner, unaddressed

CREDIT = (
    "Fitted to data adapted from Kummerfeld, Gouravajhala, Peper, Athreya, Gunasekara, Ganhotra, Patel, "
    "Polymenakos and Lasecki, 'A Large-Scale Corpus for Conversation Disentanglement', ACL 2019 "
    "(https://aclanthology.org/P19-1374/, https://github.com/jkkummerfeld/irc-disentanglement), under "
    "CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/). docs/evidence.md lists the changes."
)
OLDER_IS_WORTH = 0.3  # a line of the right conversation that is not among its latest

Shares = Callable[[Options], list[float]]


def replay(log: Log, shares: Shares) -> Iterator[tuple[Strands, Line, list[str]]]:
    """Each labelled line, with the history before it and the ids of its conversation so far."""
    first = next((n for n, line in enumerate(log.lines) if line.id in log.parents), 0)
    strands, so_far = Strands(shares), defaultdict(list)
    for line in log.lines[max(0, first - REACH) :]:
        conversation = so_far[log.conversation.get(line.id)]
        if line.id in log.parents and strands.remarks:
            yield strands, line, conversation
        conversation.append(line.id)
        strands.add(line)


def link_examples(logs: Sequence[Log], shares: Shares) -> Examples:
    examples = Examples()
    for log in logs:
        for strands, line, conversation in replay(log, shares):
            options = strands.options(remark(line))
            examples.add(options, [strands.remarks[place].line.id in conversation for place in options.each])
    return examples


def parent_examples(logs: Sequence[Log], link: Network) -> Examples:
    """Lines that start a conversation are among them, with no right option."""
    examples = Examples()
    for log in logs:
        for strands, line, _ in replay(log, link.shares):
            parents = log.parents[line.id]
            if line.id in log.asks or not parents:
                survey = Survey(strands, remark(unaddressed(line)))
                options = survey.candidates()
                examples.add(options, [survey.remarks[back].line.id in parents for back in options.each])
    return examples


def member_examples(logs: Sequence[Log], link: Network, parent: Network) -> Examples:
    examples = Examples()
    for log in logs:
        for strands, line, conversation in replay(log, link.shares):
            if line.id in log.asks:
                survey = Survey(strands, remark(unaddressed(line)))
                candidates = survey.candidates()
                options = finalists(survey, candidates, parent.shares(candidates))
                worth = dict.fromkeys(conversation, OLDER_IS_WORTH) | dict.fromkeys(
                    conversation[-BUDGET:], 1.0
                )
                examples.add(options, [worth.get(survey.remarks[back].line.id, 0.0) for back in options.each])
    return examples


def even_shares(options: Options) -> list[float]:
    return [1 / (len(options.each) + 1)] * (len(options.each) + 1)


def train(logs: Sequence[Log]) -> dict[str, dict]:
    dice = random.Random(0)
    logs = [*logs, *[quieter(log, dice) for log in logs], *[thinner(log, dice) for log in logs]]
    # One feature of a link comes from the links before it, so a rough network has to go first.
    rough = fit(link_examples(logs[::3], even_shares), choice_gradient, units=16, epochs=3)
    link = fit(link_examples(logs, Network(rough).shares), choice_gradient, units=24, epochs=10)
    print("fitted link", file=sys.stderr)
    parent = fit(parent_examples(logs, Network(link)), choice_gradient, units=64, epochs=6)
    print("fitted parent", file=sys.stderr)
    member = fit(member_examples(logs, Network(link), Network(parent)), chance_gradient, units=48, epochs=4)
    return {"link": link, "parent": parent, "member": member}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="holds transcript.jsonl.gz and gold.jsonl.gz")
    parser.add_argument(
        "--out", type=Path, default=Path(__file__).parents[2] / "actors/history/evidence/weights.json"
    )
    args = parser.parse_args()
    stored = {"credit": CREDIT, "networks": train(read_logs(args.folder))}
    args.out.write_text(json.dumps(stored, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
