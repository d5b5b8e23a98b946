"""Check by simulation that skill is not taken for preference.

python benchmarks/preference.py
"""

from collections.abc import Callable
from statistics import mean
from typing import NamedTuple

import click
import numpy as np
from scipy.special import entr, softmax

from modbias.evaluation.metrics.balance import fit_balance
from modbias.utils.stats import estimate
from modbias.utils.stats import mean as average

OPTIONS, LABEL, RIVAL = 4, 0, 1
Combine = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]  # logits from those of each input


def entropy(logits: np.ndarray) -> np.ndarray:
    return entr(softmax(logits, axis=1)).sum(axis=1)


def adds(media: np.ndarray, text: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return media + text


def adds_with_noise(media: np.ndarray, text: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return media + text + generator.normal(size=media.shape)


def takes_the_surer(media: np.ndarray, text: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return np.where((entropy(text) < entropy(media))[:, None], text, media)


def draws_by_sureness(media: np.ndarray, text: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    chance = entropy(media) / (entropy(media) + entropy(text))
    return np.where((generator.random(len(media)) < chance)[:, None], text, media)


def doubles_the_text(media: np.ndarray, text: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return adds_with_noise(media, 2 * text, generator)


MODELS: dict[str, Combine] = {
    "adds the evidence": adds,
    "adds it, with noise": adds_with_noise,
    "takes the surer input": takes_the_surer,
    "draws an input by its sureness": draws_by_sureness,
    "counts the text double": doubles_the_text,
}


class Findings(NamedTuple):
    """Shares of the audits."""

    leans_on_text: float
    has_point: float
    prefers_text: float


def preference(combine: Combine, items: int, reads: float, audits: int, sees: float = 2.5) -> Findings:
    """Audit a model whose evidence from a picture and from a caption has these mean strengths, in logits."""
    generator, leans, points = np.random.default_rng(0), [], []
    for _ in range(audits):
        media, text = generator.normal(size=(2, items, OPTIONS))
        media[:, LABEL] += generator.normal(sees, 1.2, items)
        text[:, RIVAL] += generator.normal(reads, 1.2, items)
        answer, sets = combine(media, text, generator).argmax(axis=1), np.arange(items)
        lean = estimate(average((answer == RIVAL).astype(float) - (answer == LABEL), -1, 1), sets)
        leans.append(lean.side > 0)
        kept = (media.argmax(axis=1) == LABEL) & (text.argmax(axis=1) == RIVAL) & (answer <= RIVAL)
        doubt = 2 * (entropy(text) - entropy(media)) / (entropy(text) + entropy(media))
        points.append(fit_balance(doubt[kept], answer[kept] == RIVAL, sets[kept]).point)
    return Findings(mean(leans), mean(map(bool, points)), mean(bool(point and point.side > 0) for point in points))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--audits", default=500, help="Simulated audits for each row.")
def main(audits: int) -> None:
    print("| The model | Items | Leans on text | Has a balance point | Prefers text |", "| --- " * 5 + "|", sep="\n")
    for name, combine in MODELS.items():
        for items in (100, 1000):
            shares = preference(combine, items, reads=4, audits=audits)
            print(f"| {name} | {items:,} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
