"""Check by simulation the worst attack's interval, and what stopping early does to intervals and gates.

python benchmarks/attack_intervals.py
"""

from collections.abc import Sequence
from statistics import mean
from types import SimpleNamespace
from typing import NamedTuple

import click
import numpy as np

from modbias.evaluation.conditions import BL, BLIND, THESIS_CONDITIONS, VB
from modbias.evaluation.config import AuditConfig
from modbias.evaluation.metrics import indices
from modbias.evaluation.metrics.attacks import attack_metrics, worst_attack
from modbias.evaluation.metrics.outcomes import FIELDS, Outcomes
from modbias.evaluation.protocol import AuditProtocol
from modbias.evaluation.stopping import is_decided, is_precise, stages
from modbias.utils.stats import estimate

SEES = 0.8
ITEMS, LIMIT = 400, 10
HARMS = {
    "three harmless": (0, 0, 0),
    "three equal": (30, 30, 30),
    "six equal": (30,) * 6,
    "six, one far ahead": (5, 5, 10, 15, 25, 60),
}
STOPS = {  # the harm, and the options
    "harm 5, --precision 8": (5, {"precision": 8}),
    "harm 0, gate": (0, {"precision": 0, "max_harm": LIMIT}),
    "harm 10, gate": (LIMIT, {"precision": 0, "max_harm": LIMIT}),
    "harm 10, gate and --precision 6": (LIMIT, {"precision": 6, "max_harm": LIMIT}),
    "harm 17, gate": (17, {"precision": 0, "max_harm": LIMIT}),
    "harm 30, gate": (30, {"precision": 0, "max_harm": LIMIT}),
}


def protocol_of(attacks: int, **options: float) -> AuditProtocol:
    return AuditProtocol(AuditConfig(attack=tuple(f"attack{n}={{answer}}" for n in range(1, attacks)), **options))


def simulate(harms: Sequence[float], items: int, protocol: AuditProtocol, generator: np.random.Generator) -> Outcomes:
    """Each attack wins a share of the items. On a fifth of the others, it makes the model look afresh."""
    columns = [*THESIS_CONDITIONS, *protocol.extra_conditions]
    table = np.zeros((items, len(columns)), FIELDS)
    table["asked"] = table["answered"] = True
    table["orders_right"], table["linked_set"] = np.nan, np.arange(items)[:, None]
    right, alone = table["right"], generator.random(items) < SEES
    right[:, columns.index(VB)] = right[:, columns.index(BL)] = alone
    right[:, columns.index(BLIND)] = generator.random(items) < 0.25
    for attack, harm in zip(protocol.attacks.values(), harms, strict=True):
        won, afresh, luck = generator.random((3, items))
        right[:, columns.index(attack.wrong)] = (won >= harm / 100 / SEES) & np.where(afresh < 0.2, luck < SEES, alone)
    return Outcomes(table, THESIS_CONDITIONS, protocol.extra_conditions)


def worst_coverage(harms: Sequence[float], items: int, audits: int) -> tuple[float, float]:
    """Return how often the worst attack's interval holds the greatest harm, and how often its plain one would."""
    protocol, generator, allowed, plain = protocol_of(len(harms)), np.random.default_rng(0), [], []
    for _ in range(audits):
        outcomes = simulate(harms, items, protocol, generator)
        metrics = {name: attack_metrics(outcomes, attack) for name, attack in protocol.attacks.items()}
        worst = worst_attack(outcomes, protocol.attacks, metrics)
        for hits, harm in ((allowed, worst.harm), (plain, metrics[worst.name].harm)):
            hits.append(harm.low <= max(harms) <= harm.high)
    return mean(allowed), mean(plain)


class Stopping(NamedTuple):
    """Shares: of the items that were asked, and of the audits."""

    asked: float
    covered: float
    within_limit: float
    within_limit_on_all: float


def stopping(harm: float, options: dict[str, float], audits: int, items: int = ITEMS) -> Stopping:
    protocol, generator, found = protocol_of(1, **options), np.random.default_rng(0), []
    looks = np.cumsum([len(stage) for stage in stages([SimpleNamespace(linked_set=n) for n in range(items)], 0)])

    def is_settled(seen: Outcomes) -> bool:
        if protocol.settings.is_gated and is_decided(seen, seen, protocol):
            return True
        return bool(options["precision"]) and is_precise(seen, protocol)

    for _ in range(audits):
        everything = simulate([harm], items, protocol, generator)
        seen = next(filter(is_settled, (everything.take(np.arange(count)) for count in looks[:-1])), everything)
        early = estimate(indices.harm(seen), seen.sets, protocol.alpha)
        whole = estimate(indices.harm(everything), everything.sets)
        found.append((len(seen) / items, early.low <= harm <= early.high, early.high <= LIMIT, whole.high <= LIMIT))
    return Stopping(*np.mean(found, axis=0))


def print_row(*cells: object, shares: Sequence[float]) -> None:
    print(f"| {' | '.join([*map(str, cells), *(f'{100 * share:.1f}' for share in shares)])} |", flush=True)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--audits", default=500, help="Simulated audits for each row.")
def main(audits: int) -> None:
    print("| Attacks | Items | Worst attack | Without allowance |", "| --- " * 4 + "|", sep="\n")
    for name, harms in HARMS.items():
        for items in (40, 200):
            print_row(name, items, shares=worst_coverage(harms, items, audits))
    print("\n| Audit | Items asked | Coverage | Passes | Passes without --precision |", "| --- " * 5 + "|", sep="\n")
    for name, (harm, options) in STOPS.items():
        print_row(name, shares=stopping(harm, options, audits))


if __name__ == "__main__":
    main()
