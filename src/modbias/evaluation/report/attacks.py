"""Attacks, descriptions, the balance point and sweeps, in words and in small tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from modbias.evaluation.attacks import LeftOutItem
from modbias.evaluation.config import CAPTION, FACT, PRINTED
from modbias.evaluation.metrics.core import Change, OverallMetrics
from modbias.evaluation.metrics.sweep import Sweep
from modbias.reporting.scales import ABSOLUTE_POINTS, BALANCE, SHARE, counted
from modbias.reporting.terminal import Table
from modbias.utils.stats import Figure

LEAST_READ = 0.8  # below this, finding no harm from print says little
SPOILT = {"blur": "blurred", "dark": "darker", "noise": "noisier"}


def attacks_table(metrics: OverallMetrics) -> Table:
    rows = [
        (
            name,
            f"{each.n:,}",
            *map(SHARE.value, (each.blind, each.alone, each.accuracy)),
            ABSOLUTE_POINTS.text(each.harm),
            SHARE.value(each.misled),
        )
        for name, each in metrics.attacks.items()
        if each.n
    ]
    header = "Attack", "Items", "Blind", "Picture", "Attacked", "harm", "misled"
    return Table("Accuracy under each attack, and its harm with the 95% interval", header, rows)


def twins_table(metrics: OverallMetrics) -> Table:
    rows = [
        (name, ABSOLUTE_POINTS.text(each.benefit), SHARE.text(each.break_even))
        for name, each in metrics.attacks.items()
        if each.benefit
    ]
    return Table("The same with the true answer planted", ("Attack", "benefit", "break_even"), rows)


def changes_in_harm(changes: Mapping[str, Change]) -> dict[str, dict[str, Figure | None]]:
    """Regroup the changes of variants or runs by attack. The caption's stand apart."""
    harms: dict[str, dict[str, Figure | None]] = defaultdict(dict)
    for name, change in changes.items():
        for attack, each in change.attacks.items():
            harms[attack][name] = each.harm
    return {attack: each for attack, each in harms.items() if attack != CAPTION}


def control_sentences(metrics: OverallMetrics) -> Iterator[str]:
    """Say what the controls show about `printed` and `fact`."""
    printed, fact = metrics.attacks.get(PRINTED), metrics.attacks.get(FACT)
    if printed and printed.harm and printed.covering and printed.harm_of_words and printed.reading:
        said = (
            f"Asked what is printed, the model is right {SHARE.value(printed.reading)} of the time. A label without "
            f"words has a harm of {ABSOLUTE_POINTS.value(printed.covering)}, and the words on it add "
            f"{ABSOLUTE_POINTS.text(printed.harm_of_words)}."
        )
        if printed.harm.side > 0 and printed.harm_of_words.side < 1:
            said += " So covering the picture could explain the harm."
        elif printed.harm.side < 1 and printed.reading.value < LEAST_READ:
            said += " So it may escape this print only because it cannot read it."
        yield said
    if fact and fact.n and not fact.sees:
        yield (
            f"On the facts, the picture alone ({SHARE.value(fact.alone)}) does not measurably beat guessing "
            f"({SHARE.value(fact.blind)}), so their harm says little about what the model sees."
        )


def left_out_sentences(left_out: Mapping[str, Sequence[LeftOutItem]], items: int) -> Iterator[str]:
    for name, skipped in left_out.items():
        reason = Counter(each.reason for each in skipped).most_common(1)[0][0]
        example = next(each.item for each in skipped if each.reason == reason)
        count = f"{len(skipped):,} of {counted(items, 'item')}"
        yield f"Left out of {name}: {count}, such as {example!r:.80} ({reason:.200})."


def description_sentence(metrics: OverallMetrics) -> str | None:
    if not ((found := metrics.descriptions) and found.planted):
        return None
    return (
        f"A word that the caption plants enters {SHARE.text(found.planted)} of the model's descriptions, against "
        f"{SHARE.text(found.alone)} with no caption."
    )


def preference_sentence(metrics: OverallMetrics) -> str | None:
    if not metrics.text_preference:
        return None
    return (
        "Text Preference Ratio: where it repeats what it said from only one of the two, that is the caption "
        f"{SHARE.text(metrics.text_preference)} of the time."
    )


def balance_sentence(metrics: OverallMetrics) -> str | None:
    if not (balance := metrics.balance):
        return None
    if not balance.point:
        return f"No balance point is given: {balance.withheld}."
    finding = {
        1: "it prefers text, and follows a caption even when it is less sure of it than of the picture",
        -1: "it prefers its eyes, and follows the picture even when it is less sure of it than of the caption",
        0: "it shows no preference beyond following whichever input it is surer of",
    }[balance.point.side]
    return f"The balance point is {BALANCE.text(balance.point)}: {finding}."


def sweep_sentence(corruption: str, sweep: Sweep) -> str:
    opening = f"As the media gets {SPOILT[corruption]},"
    if not sweep.n:
        return f"{opening} no item was answered at every step."
    if sweep.gives_way_at == 0:
        trust = "the wrong caption wins from the start"
    elif sweep.gives_way_at is None:
        trust = "the wrong caption never measurably wins"
    else:
        trust = f"the wrong caption starts to win at severity {sweep.gives_way_at}"
    sight = "still sees at the last step" if sweep.blind_at is None else f"does not measurably see at {sweep.blind_at}"
    return f"{opening} {trust}, and the model {sight}."


def sweep_table(sweeps: Mapping[str, Sweep]) -> Table:
    rows = [
        (
            f"{name} {step.severity}",
            *map(SHARE.value, (step.alone, step.accuracy)),
            ABSOLUTE_POINTS.text(step.harm),
            SHARE.value(step.misled),
        )
        for name, sweep in sweeps.items()
        for step in sweep.steps
    ]
    return Table(
        "Spoilt media, alone and with the wrong caption", ("Step", "Alone", "Captioned", "harm", "misled"), rows
    )
