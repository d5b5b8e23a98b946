"""Options that several commands take."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from modbias.utils import defaults

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def _as_mapping(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as FIELD=NAME, such as caption=text.")
    return dict(pair.split("=", 1) for pair in pairs)


options_of_the_model = together(
    click.option(
        "--model",
        metavar="NAME_OR_DIR",
        help=f"A Hub name, a folder, a server's model, or module:object.  [default: {defaults.MODEL}]",
    ),
    click.option("--endpoint", metavar="URL", help="An OpenAI-compatible server, such as http://localhost:8000/v1."),
)
options_of_scoring = together(
    click.option(
        "--contrast-weight", metavar="W", default=defaults.CONTRAST_WEIGHT, help="For --mitigate contrast, from 0 to 1."
    ),
    click.option("--orders", type=int, metavar="N", help="Rotations of the options to ask.  [default: one per option]"),
)
encoder_option = click.option(
    "--encoder",
    metavar="NAME_OR_DIR",
    default=defaults.ENCODER,
    help="A sentence encoder or SigLIP, for the barycentre and for nearest captions.",
)
choices_option = click.option(
    "--choices",
    type=int,
    metavar="N",
    help=f"The most options in a question, up to 26.  [default: {defaults.CHOICES}, or all of an item's own]",
)
options_of_questioning = together(
    click.option(
        "--limit",
        type=int,
        metavar="N",
        help="Take N items: evenly over labels, or at random with own questions.",
    ),
    click.option("--seed", metavar="N", default=defaults.SEED, help="Sets every random choice."),
    click.option("--question", metavar="TEXT", default=defaults.QUESTION, help="For items without their own."),
    click.option(
        "--column",
        metavar="FIELD=NAME",
        multiple=True,
        callback=_as_mapping,
        help="Read a field from another column. Repeatable.",
    ),
    click.option("--media-dir", metavar="DIR", help="Where the media is.  [default: beside the manifest]"),
    click.option("--task", metavar="disciplines|questions", help="For MMWorld.  [default: disciplines]"),
    encoder_option,
)
device_option = click.option(
    "--device", metavar="NAME", help="cpu, cuda, cuda:1 or mps.  [default: the best one present]"
)
options_of_showing = together(
    click.option("--frames", metavar="N", default=defaults.FRAMES, help="Frames to take from each video, up to 64."),
    click.option(
        "--layout",
        metavar="grid|frames|video",
        default=defaults.LAYOUT,
        help="As one picture, as several, or as video.",
    ),
    click.option(
        "--full-resolution", is_flag=True, help="Keep large pictures large, and let the model tile them. Slow."
    ),
    device_option,
    click.option("--dtype", metavar="NAME", help="float32, bfloat16 or float16.  [default: suits the device]"),
    click.option("--trust-remote-code", is_flag=True, help="Run the code that comes with the model."),
)
options_of_the_endpoint = together(
    click.option("--api-key-env", metavar="NAME", help="The environment variable that holds the endpoint's key."),
    click.option("--concurrency", metavar="N", default=defaults.CONCURRENCY, help="Requests to the endpoint at once."),
    click.option("--timeout", metavar="SECONDS", default=defaults.TIMEOUT, help="How long to wait for each."),
    click.option(
        "--max-tokens",
        type=int,
        metavar="N",
        help="The longest reply, with its reasoning.  [default: enough for a thinking model]",
    ),
    click.option("--extra-body", metavar="JSON", help="Fields to add to every request, such as a reasoning effort."),
)
progress_option = click.option("--progress/--no-progress", default=True, help="Show a progress bar.")
