"""Prompts, media and tiny models for the tests of the transformers back end."""

import json
from dataclasses import replace

import torch
from peft import LoraConfig, get_peft_model
from PIL import Image
from transformers import AutoModelForImageTextToText

from modbias import Media
from modbias.evaluation.config import AuditConfig
from modbias.mitigations.variants import VARIANTS
from modbias.models.hf.loading import find_checkpoint, wrap_loaded
from modbias.models.prompts import rotations, write_prompt
from tests.tiny_models import (
    gemma,
    llama_vision,
    llava,
    qwen,
    smolvlm,
    video_llama,
    video_llava,
)

PROMPTS = [
    write_prompt(caption, "Which?", options, VARIANTS[variant])
    for variant in ("plain", "prefix")
    for caption in (None, "A cat.", "A cat <image> <|image_pad|> <boi> </s>.")
    for options in rotations(("cat", "cow", "dog"), None)
]
PROMPTS += [replace(prompt, system=system) for prompt in PROMPTS[:2] for system in ("A cow.", "It is a dog.")]
CLIPS = [
    Media((Image.new("RGB", (64, 48), "red"),)),
    Media((Image.new("RGB", (64, 48), "blue"),)),
    Media((Image.new("RGB", (40, 90), "blue"), Image.new("RGB", (40, 90), "green"))),
]
VIDEOS = [
    Media(tuple(Image.new("RGB", (64, 48), colour) for colour in colours), seconds)
    for colours, seconds in [
        (["red", "red", "white", "red"], 4),
        (["blue", "green", "blue", "red"], 4),
        (["red"] * 4, 70),
    ]
]
TAKES_VIDEO = [smolvlm, qwen, video_llava, video_llama]
BUILDS = [*TAKES_VIDEO, gemma, llama_vision, llava]


def tiny_model(build, engine=None):
    torch.manual_seed(0)
    vlm = wrap_loaded(*build(), AuditConfig())
    if engine:
        vlm.engines = list(dict.fromkeys([engine, "plain"]))
    return vlm


def exhaust(*_, **__):
    torch.empty(2**60, dtype=torch.uint8)


def load(name, **settings):
    return find_checkpoint(str(name), AuditConfig(device="cpu", **settings)).load()


def configure(folder, **entries):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | entries))
    return folder


def save_adapter(base, folder, config=None):
    config = config or LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    model = get_peft_model(AutoModelForImageTextToText.from_pretrained(base), config).eval()
    model.save_pretrained(folder)
    return model
