"""The ranking of fixes and the conflict flag in words, and the command to run next."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from modbias.data.config import MediaConfig
from modbias.evaluation.choices import name_of
from modbias.evaluation.config import DEFAULT_ATTACKS
from modbias.evaluation.folder import RunRecord
from modbias.evaluation.metrics.flag import ConflictFlag
from modbias.evaluation.metrics.ranking import Fix, Standing
from modbias.evaluation.metrics.summary import Summary
from modbias.evaluation.report.words import has_too_few_items
from modbias.mitigations.variants import BARYCENTRE, CALIBRATE, CONTRAST, DROP_CAPTION, PLAIN, VERIFY
from modbias.reporting.scales import AREA, SHARE, SHARE_CHANGE
from modbias.utils.config import as_flags
from modbias.utils.redaction import HIDDEN

MODEL_OPTIONS = (*MediaConfig.names(), "device", "dtype", "trust_remote_code")
FOR_TRAINING = (*MODEL_OPTIONS, "question", "column", "task", "group_pattern", "fps", "encoder")
FOR_ASKING = (*MODEL_OPTIONS, "orders", "api_key_env", "concurrency", "timeout", "max_tokens", "extra_body")
FOR_ASKING += ("system",)
FOR_AUDIT = (*FOR_TRAINING, *FOR_ASKING, "split", "subset", "seed", "choices", "contrast_weight", "wrong_share")
FOR_AUDIT += ("keep_features", "max_harm", "max_text_lean", "gate_variant", "answers", "truth", "precision")
OF_THE_FIX: dict[str | None, tuple[str, ...]] = {
    CONTRAST: ("contrast_weight",),
    BARYCENTRE: ("encoder",),
    VERIFY: ("wrong_share",),
}


class NextStep(NamedTuple):
    reason: str
    command: str


def next_step(run: RunRecord, summary: Summary, is_shared: bool = False) -> NextStep | None:
    """Suggest the command to run after a ranking of fixes, with those of the run's settings that it takes.

    Capitals stand for what only the user knows, and for what a page that `is_shared` should not give away.
    """
    if not summary.ranking:
        return None
    best, settings = summary.ranking[0], run.settings

    def command(*words: str, keeps: Sequence[str], **more: object) -> str:
        options = _model_options(run, is_shared) | more | settings.changed(*keeps)
        if "system" in keeps and settings.template is not None:
            options["prompt"] = "FILE"
        if is_shared and "system" in options:
            options["system"] = "SYSTEM"
        if HIDDEN in str(options.get("extra_body")):
            options["extra_body"] = "JSON"
        if is_shared and Path(str(options.get("encoder"))).is_absolute():
            options["encoder"] = "ENCODER"
        return shlex.join(["modbias", *words, *as_flags(options)])

    if best.standing is Standing.WORKS:
        reason = f"{best.variant} is the best fix tried. {_beside_baseline(best)} Serve it, or try it on a file:"
    elif has_too_few_items(summary.variants[PLAIN]):
        reason = "These items are too few to show whether a fix works. Try the fixes on more:"
        chosen = () if settings.attack == DEFAULT_ATTACKS else settings.attack
        own = [word for choice in settings.mitigate if "=" in choice for word in ("--mitigate", choice)]
        own += [word for choice in chosen for word in ("--attack", choice)]
        return NextStep(reason, command("audit", "MORE_DATA", *own, keeps=FOR_AUDIT, mitigate="all"))
    elif run.model.get("trainable"):
        reason = "No variant measurably helps with a wrong caption at no cost to a true one. Train it, on other data:"
        return NextStep(reason, command("train", "TRAINING_DATA", keeps=FOR_TRAINING, out="fixed"))
    elif best.standing is Standing.COSTS:
        reason = f"{best.variant} helps with a wrong caption, but gives up some of what a true one is worth. To try it:"
    else:
        reason = "No variant measurably helps. To see what the picture and the caption each say about one file:"
    fix = None if best.standing is Standing.NO_HELP else best.variant
    fix = next((choice for choice in settings.mitigate if name_of(choice) == fix), fix)
    question = f" {settings.question}" if settings.question.startswith("-") else settings.question  # not an option
    asked = ["MEDIA", question, "--caption", "TEXT"]
    asked += [] if settings.is_open else ["--option", "ONE", "--option", "ANOTHER"]
    return NextStep(reason, command("ask", *asked, keeps=(*FOR_ASKING, *OF_THE_FIX.get(fix, ())), mitigate=fix))


def _model_options(run: RunRecord, is_shared: bool) -> dict[str, object]:
    name, endpoint = run.model["name"], run.settings.endpoint
    is_named = run.model.get("revision") or endpoint or ":" in name
    is_private = is_shared and Path(name).is_absolute()
    return {"model": name if is_named and not is_private else "MODEL", "endpoint": endpoint and "URL"}


def flag_sentence(flag: ConflictFlag) -> str | None:
    if not (flag.AUROC and flag.caught and flag.false_alarms):
        return None
    return (
        f"Conflict flag: picture alone and caption alone give different answers for {SHARE.number(flag.caught.value)} "
        f"of wrong captions and {SHARE.number(flag.false_alarms.value)} of true ones. AUROC {AREA.text(flag.AUROC)}."
    )


def _beside_baseline(fix: Fix) -> str:
    if fix.variant in (DROP_CAPTION, CALIBRATE):
        return "Captions add nothing measurable here."
    change = fix.over_baseline or fix.over_dropping
    verb = {0: "is not measurably better than", 1: "beats", -1: "does worse than"}[change.side]
    return f"With half the text wrong, it {verb} {fix.baseline or DROP_CAPTION}: {SHARE_CHANGE.text(change)} points."
