"""The options of modbias train and modbias study."""

from typing import Any

import click

import modbias
from modbias.cli.options import Decorator, options_of_questioning, options_of_showing, progress_option, together
from modbias.cli.shared import as_one
from modbias.finetuning import defaults
from modbias.finetuning.study import arms
from modbias.utils.defaults import MODEL


def _unless_preset(name: str, kind: type, metavar: str, meaning: str, default: object) -> Decorator:
    """Left as None, so that a preset can fill it in."""
    return click.option(name, type=kind, metavar=metavar, help=f"{meaning}  [default: {default}]")


options_of_the_recipe = together(
    _unless_preset("--epochs", float, "N", "Passes over the data.", 1),
    click.option("--steps", type=int, metavar="N", help="Updates, in place of --epochs."),
    _unless_preset("--batch-size", int, "N", "Items at once, over all processes.", defaults.BATCH_SIZE),
    _unless_preset("--accumulation", int, "N", "Batches to an update.", 1),
    _unless_preset(
        "--learning-rate",
        float,
        "RATE",
        "AdamW's peak.",
        f"{defaults.LEARNING_RATE}; for grpo {defaults.GRPO_LEARNING_RATE}",
    ),
    _unless_preset("--rank", int, "N", "Of LoRA.", defaults.RANK),
    _unless_preset("--choices", int, "N", "The most options in a training question, up to 26.", defaults.CHOICES),
    _unless_preset("--validation", float, "SHARE", "Held out, by group.", defaults.VALIDATION),
)


@click.command()
@click.argument("data")
@click.option("--out", required=True, metavar="DIR", help="The new model's folder.")
@_unless_preset("--model", str, "NAME_OR_DIR", "The model to retrofit, or a trained one to go on from.", MODEL)
@click.option("--vision", metavar="NAME_OR_DIR", help="A SigLIP model, to assemble with --llm.")
@click.option("--llm", metavar="NAME_OR_DIR", help="A Llama-family model, to assemble with --vision.")
@_unless_preset("--fusion", str, "mlp|ivtp|cross-attention", "How pictures meet the prompt.", "mlp")
@_unless_preset(
    "--mix",
    str,
    "hard|conflict|matching",
    "Wrong captions that are swapped, similar or changed in one fact; swapped ones only; or none.",
    "hard; conflict for a conflict data set, for captioning alone, and with a --trust other than media",
)
@click.option(
    "--method",
    metavar="NAME",
    multiple=True,
    help="otdd: align the projector first. ot: add a Sinkhorn loss; ot-entropy and ot-temporal vary it. "
    "grpo: learn from rewards, after conflict training. Repeatable.",
)
@_unless_preset("--ot-weight", float, "BETA", "Of the Sinkhorn loss.", defaults.OT_WEIGHT)
@_unless_preset("--anchor-weight", float, "GAMMA", "Of its pull towards the starting weights.", defaults.ANCHOR_WEIGHT)
@_unless_preset(
    "--trust", str, "media|even|caption", "Who is right in a conflict, or the media's share, 0 to 1.", "media"
)
@click.option(
    "--objective",
    metavar="answering|captioning",
    multiple=True,
    help="Repeatable.  [default: answering; captioning too if assembled, and alone without labels]",
)
@click.option("--preset", metavar="thesis", help="The thesis's full settings, for two large GPUs.")
@options_of_the_recipe
@options_of_questioning
@options_of_showing
@progress_option
def train(**options: Any) -> None:
    """Train a model to keep to what it sees when a caption is wrong.

    DATA is anything that audit reads. Keep other data aside to audit the result on. The same command resumes a killed
    run.
    """
    click.echo(as_one(lambda: modbias.train(**options)))


@click.command()
@click.argument("train_data")
@click.argument("test_data")
@click.option("--out", required=True, metavar="DIR", help="The folder for the models, the audits and the report.")
@click.option("--arm", metavar="NAME", multiple=True, help=f"Train only these: {', '.join(arms.ARMS)}. Repeatable.")
@_unless_preset("--model", str, "NAME_OR_DIR", "The model to retrofit.", MODEL)
@click.option("--vision", metavar="NAME_OR_DIR", default=arms.VISION, help="For the assembled model.")
@click.option("--llm", metavar="NAME_OR_DIR", default=arms.LLM, help="For the assembled model.")
@click.option("--audit-seed", type=int, metavar="N", multiple=True, default=arms.AUDIT_SEEDS, help="Repeatable.")
@click.option("--audit-choices", type=int, metavar="N", help="--choices, for the audits.")
@click.option("--audit-limit", type=int, metavar="N", help="Audit N items.")
@options_of_the_recipe
@options_of_questioning
@options_of_showing
@progress_option
def study(**options: Any) -> None:
    """Compare every fix: train each kind on TRAIN_DATA at an equal budget, and audit them all on TEST_DATA.

    --limit, --seed and --choices apply to training. The same command resumes a killed study.
    """
    click.echo(as_one(lambda: modbias.study(**options)))
