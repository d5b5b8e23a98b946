"""One question to an adapter, its base, its export, and that export rounded to bfloat16 or behind a server.

python benchmarks/exported.py TRAINED EXPORTED MEDIA [URL]
"""

import math
import sys
from pathlib import Path

import openai
import torch
from transformers.image_utils import load_image

from modbias.data.media.frames import Media
from modbias.models.config import ModelConfig
from modbias.models.hf.loading import find_checkpoint
from modbias.models.hf.model import HFModel
from modbias.models.hf.origins import find_origin
from modbias.models.prompts import write_prompt
from modbias.reporting.html import data_url

PROMPT = write_prompt("A man chops onions.", "What is this about?", ("cooking", "music", "sports", "gaming"))
SETTINGS = ModelConfig(device="cpu")


def load(name: str) -> HFModel:
    return find_checkpoint(name, SETTINGS).load()


def rounded(loaded: HFModel) -> HFModel:
    """Round the weights, and go on computing in float32."""
    for weight in loaded.model.parameters():
        weight.data = weight.data.to(torch.bfloat16).float()
    return loaded


def main(trained: str, exported: str, file: str, url: str | None = None) -> None:
    picture = data_url(SETTINGS.media_loader.load(Path(file)).images[0])  # all get the JPEG that a server gets
    media = Media((load_image(picture),))

    def show(name: str, loaded: HFModel) -> None:
        print(name, *(f"{each:.3f}" for each in loaded.score(media, [PROMPT])[0]), sep="\t", flush=True)

    show("base", load(find_origin(trained).base))
    show("adapter", load(trained))
    show("export", load(exported))
    show("rounded", rounded(load(exported)))
    if url:
        content = [{"type": "image_url", "image_url": {"url": picture}}, {"type": "text", "text": PROMPT.text}]
        messages = [{"role": "user", "content": content}]
        reply = openai.OpenAI(base_url=url, api_key="none").chat.completions.create(
            model=exported, messages=messages, max_tokens=1, temperature=0, logprobs=True, top_logprobs=8
        )
        top = reply.choices[0].logprobs.content[0].top_logprobs
        shares = (sum(math.exp(each.logprob) for each in top if each.token.strip() == letter) for letter in "ABCD")
        print("server", *(f"{each:.3f}" for each in shares), f"{reply.usage.prompt_tokens} tokens", sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:])
