"""Checking that a saved export answers as its adapter does."""

from copy import copy
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
import transformers
from PIL import Image

from modbias.data.config import Layout
from modbias.data.media.frames import Media
from modbias.models.config import Dtype
from modbias.models.hf.chat import ChatProcessor, Inputs
from modbias.models.hf.checks import letter_gap
from modbias.models.hf.engines import generate
from modbias.models.hf.faults import require_finite
from modbias.models.hf.groups import PromptGroup
from modbias.models.hf.loading import Checkpoint
from modbias.models.hf.model import evaluating
from modbias.models.hf.runner import Runner
from modbias.models.hf.weights import load_strict
from modbias.models.prompts import write_prompt
from modbias.utils.errors import InputError, ModelError, first_line

LEAST_KEPT = 0.95
SIZE = (640, 480)  # large enough for a processor to cut it into tiles
OPTIONS = ("a landscape", "a pattern", "a face", "a page of text")
PROMPTS = (
    write_prompt("A woman smiles at the camera.", "What is this?", OPTIONS),
    write_prompt(None, "What is this?", OPTIONS),
    write_prompt("Hills lie under a grey sky.", "What is shown?", OPTIONS[::-1]),
)


class Answers(NamedTuple):
    """What a model is given for each prompt, and the logits that it returns."""

    inputs: list[Inputs]
    logits: list[torch.Tensor]


def answers_of(model: Any, chat: ChatProcessor, layout: Layout) -> Answers:
    """Ask about a drawn picture, through the model's own `generate`."""
    bands = Image.linear_gradient("L"), Image.radial_gradient("L"), Image.linear_gradient("L").rotate(90)
    picture = Image.merge("RGB", bands).resize(SIZE)
    media = Media((picture, picture.rotate(180)), seconds=2.0) if layout == "video" else Media((picture,))
    runner = Runner(model, chat)
    with evaluating(model):
        logits = generate(runner, [PromptGroup(runner.picture(media), list(PROMPTS), "asked whole")])
    require_finite(torch.stack(logits), model.dtype)
    return Answers([runner.whole(media, prompt) for prompt in PROMPTS], logits)


def require_kept(kept: dict[str, float], dtype: Dtype) -> None:
    if kept[dtype] < LEAST_KEPT:
        enough = " or ".join(name for name, share in kept.items() if share >= LEAST_KEPT)
        raise InputError(
            f"Rounding to {dtype} would keep only {kept[dtype]:.1%} of what training changed. Use --dtype {enough}."
        )


def check_export(folder: Path, source: Checkpoint, layout: Layout, wanted: Answers) -> float:
    """Open the folder with none of modbias's settings, and return how far its answers are from the `wanted` ones."""
    trust: dict[str, Any] = {"trust_remote_code": source.trusted}
    plain = copy(source.chat)
    plain.options, plain.template = {}, None
    try:
        plain.processor = transformers.AutoProcessor.from_pretrained(folder, **trust)
        loader = getattr(transformers, source.loader)
        model = load_strict(loader, str(folder), dtype="auto", device_map=source.device, **trust)
    except (OSError, ValueError) as error:
        raise ModelError(f"The merged model does not load again, so it was not kept: {first_line(error)}.") from error
    found = answers_of(model, plain, layout)
    if not all(map(_are_equal, found.inputs, wanted.inputs)):
        raise ModelError("The saved processor does not prepare prompts as in training, so the export was not kept.")
    runner = Runner(model, plain)
    gap = fmean(letter_gap(runner, *pair) for pair in zip(found.logits, wanted.logits, strict=True))
    if not gap <= runner.tolerance:
        differs = f"The merged model's log-probabilities differ from the adapter's by {gap:.3g}, so it was not kept."
        raise ModelError(differs) if model.dtype == torch.float32 else InputError(f"{differs} Use --dtype float32.")
    return gap


def _are_equal(one: Inputs, other: Inputs) -> bool:
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)
