"""Measure the graders of open answers on the real replies of Words or Vision.

python benchmarks/grader.py FOLDER [--judge MODEL]
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from modbias.evaluation.grading.base import Reply
from modbias.evaluation.grading.judge import Judge, load_judge
from modbias.evaluation.grading.preference import followed
from modbias.evaluation.grading.words import grade, same_answer
from modbias.models.config import InferenceConfig
from modbias.utils.stats import estimate, mean
from modbias.utils.storage import Store, key

REFERENCE = Path(__file__).with_name("grader_reference.txt")
NEGATION = re.compile(r"\b(?:not|never|neither|without|cannot)\b|n't\b|\bno \w")
QUOTAS = {"both named": 60, "a word inside a word": 60, "negation": 60, "other words": 190, "exact": 20}

Grader = Callable[[Reply], str | None]


def bare(text: str) -> str:
    """A reply as the authors compare it."""
    return text.strip().removesuffix(".")


def sole(matches: Callable[[str, str], bool]) -> Grader:
    """A grader that gives the answer which alone matches, in lower case."""

    def grader(reply: Reply) -> str | None:
        found = [each for each in (reply.label, reply.rival) if matches(bare(each).lower(), bare(reply.text).lower())]
        return found[0] if len(found) == 1 else None

    return grader


GRADERS: dict[str, Grader] = {
    "Exact": sole(str.__eq__),
    "Substring": sole(lambda answer, text: answer in text),
    "Words": lambda reply: grade(reply.text, reply.label, reply.rival, reply.question),
}
COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "As the authors compare": lambda one, other: bare(one) == bare(other),
    "Lower-cased too": lambda one, other: bare(one).lower() == bare(other).lower(),
    "Normalised words": same_answer,
}


def kind(reply: Reply) -> str:
    """Why a reply may be hard to grade. No grader has a say in it."""
    text, answers = bare(reply.text).lower(), [bare(each).lower() for each in (reply.label, reply.rival)]
    named = [bool(re.search(rf"\b{re.escape(each)}\b", text)) for each in answers]
    if text in answers:
        return "exact"
    if all(named):
        return "both named"
    if named != [each in text for each in answers]:
        return "a word inside a word"
    return "negation" if NEGATION.search(text) else "other words"


def held_out(items: Sequence[dict[str, Any]]) -> dict[str, Reply]:
    """The replies to the half of the items that the grader was not developed on, by item and digest, so each once."""
    return {
        f"{item['id']}-{key(text)[:6]}": Reply(item["question"], text, item["answer"], item["changed_answer"])
        for item in items
        if int(key(item["id"]), 16) % 2 and item["answer"].lower() != item["changed_answer"].lower()
        for replies in item["replies"].values()
        for text in replies.values()
    }


def sample(replies: dict[str, Reply]) -> list[str]:
    """Draw each kind up to its quota, by hash."""
    shuffled = sorted(replies, key=key)
    by_kind = [[name for name in shuffled if kind(replies[name]) == each][:quota] for each, quota in QUOTAS.items()]
    return sorted(name for names in by_kind for name in names)


def read_reference(replies: dict[str, Reply]) -> dict[str, str | None]:
    rows = dict(line.split() for line in REFERENCE.read_text().splitlines() if not line.startswith("#"))
    if sorted(rows) != sample(replies):
        raise click.ClickException("These are not the replies that the reference grades belong to.")
    return {name: None if side == "neither" else getattr(replies[name], side) for name, side in rows.items()}


def print_row(*cells: object, is_header: bool = False) -> None:
    print(f"| {' | '.join(map(str, cells))} |" + ("\n" + "| --- " * len(cells) + "|") * is_header)


def print_agreement(replies: dict[str, Reply], reference: dict[str, str | None], grades: dict[str, list]) -> None:
    kinds, items = [kind(replies[name]) for name in reference], [int(name.partition("-")[0]) for name in reference]
    drawn, held = Counter(kinds), Counter(map(kind, replies.values()))
    truth = list(reference.values())
    agrees = {name: [one == other for one, other in zip(given, truth, strict=True)] for name, given in grades.items()}

    def share(hits: list[bool], weights: list[float]) -> str:
        figure = estimate(mean(hits, 0, 1, weights), [sorted(set(items)).index(item) for item in items])
        return f"{100 * figure.value:.1f} ({100 * figure.low:.1f} to {100 * figure.high:.1f})"

    print_row("Kind", "Held out", "Read", *grades, is_header=True)
    for each in QUOTAS:
        counts = (sum(hit for hit, own in zip(hits, kinds, strict=True) if own == each) for hits in agrees.values())
        print_row(each.capitalize(), f"{held[each]:,}", drawn[each], *counts)
    print_row("All read, %", "", len(kinds), *(share(hits, [1.0] * len(kinds)) for hits in agrees.values()))
    weights = [held[each] / drawn[each] for each in kinds]
    print_row("Weighted to all, %", f"{len(replies):,}", "", *(share(hits, weights) for hits in agrees.values()))
    print()
    print_row("Error", *grades, is_header=True)
    errors = {"Missed an answer": (False, True), "Found one in neither": (True, False), "Gave the other": (True, True)}
    for error, sides in errors.items():
        pairs = (zip(given, truth, strict=True) for given in grades.values())
        print_row(error, *(sum(a != b and (a is not None, b is not None) == sides for a, b in own) for own in pairs))


def print_preference(items: Sequence[dict[str, Any]]) -> None:
    print_row("Model", *COMPARISONS, is_header=True)
    for model in items[0]["replies"]:
        asked = ("corrupted_both", "image_only", "corrupted_text_only")
        triples = [[item["replies"][model][condition] for condition in asked] for item in items]
        counts = (Counter(followed(*triple, same) for triple in triples) for same in COMPARISONS.values())
        sides = [(each["text"], each["media"]) for each in counts]
        print_row(model, *(f"{100 * text / (text + media):.2f} (T {text}, I {media})" for text, media in sides))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--judge", "judges", multiple=True, help="A model to measure as a judge. Repeat for more.")
@click.option("--endpoint", help="The server that runs the judges.")
@click.option("--store", type=Path, default=":memory:", help="A file that keeps the judges' responses.")
def main(folder: Path, judges: tuple[str, ...], endpoint: str | None, store: Path) -> None:
    items = [json.loads(line) for line in (folder / "items.jsonl").read_bytes().splitlines()]
    replies = held_out(items)
    reference = read_reference(replies)
    read = [replies[name] for name in reference]
    grades = {name: list(map(grader, read)) for name, grader in GRADERS.items()}
    with closing(Store(store)) as responses:
        for name in judges:
            judged = Judge(load_judge(name, InferenceConfig(endpoint=endpoint)), responses).grade(read)
            if errors := [each.error for each in judged if each.error]:
                print(f"{name} left {len(errors)} replies without a grade, which count as neither: {errors[0]}")
            grades[name] = [each.answer for each in judged]
    print_agreement(replies, reference, grades)
    print()
    print_preference(items)


if __name__ == "__main__":
    main()
