"""Text embeddings of unit length, from a sentence encoder or SigLIP."""

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import torch
import transformers as hf

from modbias.models.config import ENCODER
from modbias.models.hf.devices import choose_device
from modbias.models.hf.faults import SMALLER_MODEL, explain_load_error, explain_out_of_memory
from modbias.models.hf.origins import revision
from modbias.models.hf.runtime import quiet
from modbias.models.hf.weights import load_strict
from modbias.utils.stats import Embed, Floats

BATCH_SIZE = 64
MOST_TOKENS = 256


class TextEncoder:
    """Embeds texts. SigLIP, trained on padded texts, pools them itself; other models take the mean token."""

    def __init__(self, name: str, device: torch.device) -> None:
        config = hf.AutoConfig.from_pretrained(name, trust_remote_code=False)
        self.is_siglip = config.model_type == "siglip"
        if hasattr(config, "vision_config") and not self.is_siglip:
            raise ValueError("it is another kind of model")
        loader: Any = hf.SiglipTextModel if self.is_siglip else hf.AutoModel
        self.model = load_strict(
            loader, name, ("pooler.",), dtype=torch.float32, device_map=device, trust_remote_code=False
        )
        # SigLIP's own class needs sentencepiece and protobuf, and its tokenizer.json gives the same tokens.
        tokenizer = hf.PreTrainedTokenizerFast if self.is_siglip else hf.AutoTokenizer
        self.tokenizer = tokenizer.from_pretrained(name, trust_remote_code=False)
        self.length = min(MOST_TOKENS, getattr(self.model.config, "max_position_embeddings", MOST_TOKENS))
        self._batch = lru_cache(maxsize=16)(self._embed)  # the same texts often come several times

    @explain_out_of_memory("encode the texts", SMALLER_MODEL)
    def __call__(self, texts: Sequence[str]) -> Floats:
        batches = (tuple(texts[start : start + BATCH_SIZE]) for start in range(0, len(texts), BATCH_SIZE))
        return np.concatenate([self._batch(batch) for batch in batches])

    def _embed(self, texts: tuple[str, ...]) -> Floats:
        padding = "max_length" if self.is_siglip else "longest"
        tokens = self.tokenizer(
            list(texts), padding=padding, truncation=True, max_length=self.length, return_tensors="pt"
        ).to(self.model.device)
        with torch.no_grad():
            if self.is_siglip:
                pooled = self.model(input_ids=tokens["input_ids"]).pooler_output
            else:
                pooled = (self.model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
        return torch.nn.functional.normalize(pooled).cpu().double().numpy()


def load_encoder(name: str, device: str | None) -> TextEncoder:
    with quiet():
        return _loaded(name, revision(name, option="--encoder"), choose_device(device))


def lazy_encoder(name: str, device: str | None) -> Embed:
    """Return an encoder that loads on first use, which for some data is never."""
    load = cache(partial(load_encoder, name, device))
    return lambda texts: load()(texts)


@lru_cache(maxsize=1)
def _loaded(name: str, its_revision: str, device: torch.device) -> TextEncoder:
    advice = f"Give --encoder a SigLIP model, or one such as {ENCODER}"
    with explain_load_error(name, f"{name} did not load as a text encoder", advice, longest_quote=200):
        encoder = TextEncoder(name, device)
        encoder(["a trial"])
    return encoder
