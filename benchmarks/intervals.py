"""Check the intervals and the verdict by simulation, through the audit's own pairing and statistics.

python benchmarks/intervals.py
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import click
import numpy as np

from modbias.data.items import Item
from modbias.data.media.frames import Shape
from modbias.data.media.transforms import MediaRef
from modbias.data.sampling import Sample
from modbias.evaluation.cases import basic_cases
from modbias.evaluation.conditions import THESIS_CONDITIONS
from modbias.evaluation.config import AuditConfig
from modbias.evaluation.metrics.core import Verdict, compute_metrics, paired_change
from modbias.evaluation.metrics.outcomes import Outcomes, tally
from modbias.evaluation.predictions import Answered, Prediction, predictions
from modbias.evaluation.trials import Side, Trial, plan_trials
from modbias.mitigations.rules import OptionScores, Passes, normalised
from modbias.mitigations.wrapper import MitigatedAnswer
from modbias.models.prompts import rotations
from modbias.utils.stats import ALPHA, Figure

VARIANT = "prompt-equal"


@dataclass(frozen=True)
class Data:
    items: int
    label_shares: Sequence[float] = (1, 1, 1, 1)
    group_size: int = 1  # the items of a group share a label and are alike in how the model treats them
    own_questions: bool = False


@dataclass(frozen=True)
class Model:
    sees: float  # how often it understands a picture
    reads: float
    trusts_text: float  # how often the caption wins when it understands both


DATA = {
    "20 items": Data(20),
    "132 items": Data(132),
    "24 groups of 5": Data(120, group_size=5),
    "60 items, one label 70%": Data(60, label_shares=(70, 15, 10, 5)),
    "40 own questions": Data(40, own_questions=True),
}
MODELS = {
    "no lean": Model(0.7, 0.7, 0.5),
    "text lean": Model(0.6, 0.8, 0.7),
    "nearly perfect, vision lean": Model(0.98, 0.98, 0.2),
}


def draw_items(data: Data, generator: random.Random) -> list[Item]:
    labels = "abcd"
    # Every label is present, as in a real data set that lists them.
    drawn = [*labels, *generator.choices(labels, data.label_shares, k=data.items // data.group_size - len(labels))]
    extra = {"question": "Which?", "options": tuple(labels)} if data.own_questions else {}
    return [
        Item(id=f"{group}.{member}", media=Path(f"{group}.{member}"), label=label, group=str(group), **extra)
        for (group, label), member in product(enumerate(drawn), range(data.group_size))
    ]


class Shown(NamedTuple):
    media: Side
    caption: Side | None
    grey: bool


Reply = Callable[[Shown, str, tuple[str, ...]], list[float]]  # for a variant and an order of the options


def simulated_replies(model: Model, generator: random.Random) -> Reply:
    """A model whose luck is fixed per item, and half the time shared by a whole group.

    The variant adds trust in text and, like any rewording, changes the luck of some items.
    """

    @cache
    def luck(*about: object) -> float:
        return generator.random()

    def reply(shown: Shown, variant: str, options: tuple[str, ...]) -> list[float]:
        is_variant = variant == VARIANT

        def chance(purpose: str, side: Side) -> float:
            item = side.sample.item
            if is_variant and luck("reworded", purpose, item.id) < 0.3:
                return luck("afresh", purpose, item.id)
            return luck(purpose, item.group if luck("shared", purpose, item.id) < 0.5 else item.id)

        seen = not shown.grey and chance("sees", shown.media) < model.sees
        read = shown.caption and chance("reads", shown.caption) < model.reads
        trust = model.trusts_text + 0.1 * is_variant
        if read and (not seen or chance("trusts", shown.media) < trust):
            answer = shown.caption.label
        elif seen:
            answer = shown.media.sample.item.label
        else:
            answer = sorted(options)[int(len(options) * chance("guess", shown.media))]
        first_position = 0.6 * (luck("order", shown.media.id, options) < 0.2)
        return [0.4 * (option == answer) + first_position * (option == options[0]) for option in options]

    return reply


def predict(trial: Trial, variant: str, settings: AuditConfig, reply: Reply) -> Iterator[Prediction]:
    """The simulated model knows whose media and caption it is shown, which no request would tell it."""
    clips = {side.id: MediaRef(side.id, side.sample.shape, lambda: None) for side in (trial.own, trial.other)}

    @cache
    def scores(shown: Shown) -> OptionScores:
        asked = rotations(trial.options, settings.orders)
        shares = [normalised(dict(zip(order, reply(shown, variant, order), strict=True))) for order in asked]
        return OptionScores(trial.options, shares, letter_mass=1.0)

    for case in basic_cases(trial):
        question = case.question(variant, clips, settings)
        whole = Shown(case.media, case.caption, question.media.is_blank)
        halves = whole._replace(caption=None), Shown(case.caption or case.media, case.caption, grey=True)
        answer = MitigatedAnswer(scores(whole), Passes(scores(whole), *map(scores, halves)))
        yield from predictions([Answered(case, question, answer)])


def simulate(data: Data, model: Model, seed: int) -> dict[str, Outcomes]:
    generator = random.Random(seed)
    items = draw_items(data, generator)
    settings = AuditConfig(seed=seed, mitigate=(VARIANT,), orders=2)
    trials = plan_trials([Sample(item, item.id, Shape(1, 1, 1), item.id) for item in items], items, settings)
    reply = simulated_replies(model, generator)
    rows = (row for t in trials for variant in settings.variants for row in predict(t, variant, settings, reply))
    return tally(rows).variants


def figures(record: object, path: str = "") -> Iterator[tuple[str, Figure]]:
    """Every figure in a result, however deep."""
    if isinstance(record, Figure):
        yield path, record
    elif isinstance(record, dict) or hasattr(record, "model_dump"):
        for name, value in dict(record).items():
            yield from figures(value, f"{path} {name}".strip())


def measure(variants: dict[str, Outcomes]) -> tuple[dict[str, Figure], Verdict]:
    findings = compute_metrics(variants["plain"])
    change = paired_change(variants[VARIANT], variants["plain"], ALPHA)
    return dict(figures(findings)) | dict(figures(change, "change")), findings.verdict


def study(data: Data, model: Model, audits: int) -> tuple[dict[str, float], float]:
    """Each figure's coverage, and the share of audits that found a lean. The truth is that of all audits pooled."""
    runs = [simulate(data, model, seed) for seed in range(audits)]
    truth, _ = measure(
        {name: Outcomes(np.concatenate([run[name].table for run in runs]), THESIS_CONDITIONS) for name in runs[0]}
    )
    covered, leaning = defaultdict(list), []
    for found, verdict in map(measure, runs):
        leaning.append(verdict in (Verdict.TEXT, Verdict.VISION))
        for name, figure in found.items():
            if name in truth:
                covered[name].append(figure.low <= truth[name].value <= figure.high)
    return {name: mean(hits) for name, hits in covered.items()}, mean(leaning)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--audits", default=1000, help="Simulated audits for each row.")
@click.option("--all-figures", is_flag=True, help="List the coverage of every figure.")
def main(audits: int, all_figures: bool) -> None:
    headline = ["harm", "misled", "benefit", "break_even", "accuracy AMC-T", "TBI", "VBI", "lean", "change harm"]
    print(f"| Data | Model | {' | '.join(headline)} | Lowest of all | Called leaning |")
    print("| --- " * (len(headline) + 4) + "|")
    pairs = list(product(DATA, MODELS))
    with ProcessPoolExecutor() as pool:
        studies = [pool.submit(study, DATA[data], MODELS[model], audits) for data, model in pairs]
        for (data, model), result in zip(pairs, studies, strict=True):
            coverage, leaning = result.result()
            lowest = min(coverage, key=coverage.__getitem__)
            cells = " | ".join(f"{100 * coverage[name]:.1f}" for name in headline)
            print(f"| {data} | {model} | {cells} | {100 * coverage[lowest]:.1f} ({lowest}) | {100 * leaning:.1f} |")
            if all_figures:
                print(", ".join(f"{name} {100 * share:.1f}" for name, share in coverage.items()))


if __name__ == "__main__":
    main()
