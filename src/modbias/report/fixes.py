"""The ranking of fixes and the conflict flag in words, and the command to run next."""

import shlex
from typing import NamedTuple

from modbias.options import as_flags
from modbias.protocol import defaults
from modbias.protocol.flag import ConflictFlag
from modbias.protocol.ranking import Fix, Standing
from modbias.protocol.summary import Summary
from modbias.protocol.variants import BARYCENTRE, CONTRAST, DROP_CAPTION, PLAIN
from modbias.report.scales import AREA, SHARE, SHARE_CHANGE
from modbias.report.words import FEW_SETS
from modbias.runs.record import RunRecord


class NextStep(NamedTuple):
    reason: str
    command: str


def next_step(run: RunRecord, summary: Summary) -> NextStep | None:
    """Capitals stand for what only the user knows, and for an address, which a shared report should not give away."""
    if not summary.ranking:
        return None
    best, settings = summary.ranking[0], run.settings
    is_named = bool(run.model.get("revision") or settings.endpoint or ":" in run.model["name"])
    model = as_flags({"model": run.model["name"] if is_named else "MODEL", "endpoint": settings.endpoint and "URL"})
    model += settings.flags
    if best.standing is Standing.WORKS:
        reason = f"{best.variant} is the best fix tried. {_beside_dropping(best)} Put it to use on a file:"
    elif summary.variants[PLAIN].independent_sets < FEW_SETS:
        reason = "These items are too few to show whether a fix works. Try the fixes on more:"
        return NextStep(reason, shlex.join(["modbias", "audit", "MORE_DATA", "--mitigate", "all", *model]))
    elif str(run.model.get("engine")).endswith("tree") and "+" not in str(run.model["revision"]):  # and no adapter
        reason = "No variant measurably helps with a wrong caption at no cost to a true one. Train it, on other data:"
        return NextStep(reason, shlex.join(["modbias", "train", "TRAINING_DATA", "--out", "fixed", *model]))
    elif best.standing is Standing.COSTS:
        reason = f"{best.variant} helps with a wrong caption, but gives up some of what a true one is worth. To try it:"
    else:
        reason = "No variant measurably helps. To see what the picture and the caption each say about one file:"
    if best.standing is not Standing.NO_HELP:
        is_tuned = best.variant == CONTRAST and settings.contrast_weight != defaults.CONTRAST_WEIGHT
        model += as_flags({"mitigate": best.variant, "contrast_weight": settings.contrast_weight if is_tuned else None})
        has_own_encoder = best.variant == BARYCENTRE and settings.encoder != defaults.ENCODER
        model += as_flags({"encoder": settings.encoder if has_own_encoder else None})
    asked = ["MEDIA", settings.question, "--caption", "TEXT", "--option", "ONE", "--option", "ANOTHER"]
    return NextStep(reason, shlex.join(["modbias", "ask", *asked, *model]))


def flag_sentence(flag: ConflictFlag) -> str | None:
    if not (flag.AUROC and flag.caught and flag.false_alarms):
        return None
    return (
        f"Conflict flag: picture alone and caption alone give different answers for {SHARE.number(flag.caught.value)} "
        f"of wrong captions and {SHARE.number(flag.false_alarms.value)} of true ones. AUROC {AREA.text(flag.AUROC)}."
    )


def _beside_dropping(fix: Fix) -> str:
    if fix.variant == DROP_CAPTION:
        return "Captions add nothing measurable here."
    verb = ("is not measurably better than", "beats", "does worse than")[fix.over_dropping.side]
    return f"With half the captions wrong, it {verb} dropping them: {SHARE_CHANGE.text(fix.over_dropping)} points."
