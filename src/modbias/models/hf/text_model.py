"""The back end for a language model without eyes. It chooses among options, and ignores a request's media."""

from collections.abc import Iterable, Iterator
from functools import partial
from importlib.metadata import version
from string import ascii_uppercase as LETTERS
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedConfig
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
)

from modbias.models.base import NO_ANSWER, Model, Request, Response
from modbias.models.config import ModelConfig
from modbias.models.hf import thinking
from modbias.models.hf.chat import letter_tokens
from modbias.models.hf.devices import choose_device, choose_dtype
from modbias.models.hf.faults import SMALLER_MODEL, explain_load_error, explain_out_of_memory, require_finite
from modbias.models.hf.origins import revision
from modbias.models.hf.runtime import keep_freed_memory, quiet
from modbias.models.hf.weights import check_quantisation, load_strict
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, ModelError, first_line
from modbias.utils.storage import key

OPTION = "--judge"


class TextModel(Model):
    """A causal language model with a chat template. Its answer is the probability of each letter as its first token."""

    can_generate = False

    def __init__(self, name: str, model: Any, tokenizer: Any) -> None:
        self.name, self.model, self.tokenizer = name, model, tokenizer
        own = tokenizer.get_chat_template()
        amended = thinking.from_template(own, self._render, list(tokenizer.get_added_vocab()))
        amended = amended if amended.how else thinking.from_model(own, self._render, model, tokenizer)
        self.template, self.thinking = amended.template or own, amended.how
        self.letter_tokens = [letter_tokens(tokenizer, letter) for letter in LETTERS]

    @property
    def details(self) -> dict[str, Any]:
        dtype = str(self.model.dtype).removeprefix("torch.")
        return {"device": str(self.model.device), "dtype": dtype, "thinking": self.thinking}

    def respond(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Response]]:
        return ((request, self._choose(request.prompt)) for request in requests)

    def tokens(self, prompt: Prompt) -> list[int]:
        """A prompt's tokens. Only the template can write a control token."""
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        chat = [*system, {"role": "user", "content": "\n".join(filter(None, (prompt.prefix, prompt.text)))}]
        options = {"chat_template": self.template, "add_generation_prompt": True, "sanitize_control_tokens": True}
        return list(self.tokenizer.apply_chat_template(chat, **options)["input_ids"])

    def _choose(self, prompt: Prompt) -> Response:
        if not prompt.options:
            return Response.failed("this model only chooses among options")
        tokens = self.tokens(prompt)
        if len(tokens) > (context := getattr(self.model.config, "max_position_embeddings", None) or len(tokens)):
            return Response.failed(f"the prompt has {len(tokens):,} tokens, and the model's context holds {context:,}")
        inputs = torch.tensor([tokens], device=self.model.device)
        try:
            with quiet(), torch.no_grad(), explain_out_of_memory("answer", SMALLER_MODEL):
                logits = self.model(input_ids=inputs, use_cache=False, logits_to_keep=1).logits[0, -1]
        except InputError:
            raise
        except Exception as error:  # each architecture has errors of its own
            raise ModelError(f"{self.name} could not answer: {first_line(error)}.") from error
        require_finite(logits, self.model.dtype)
        shares = logits.cpu().double().softmax(dim=-1)
        probs = [float(shares[spellings].sum()) for spellings in self.letter_tokens[: len(prompt.options)]]
        return Response(probs=probs) if any(probs) else NO_ANSWER

    def _render(self, template: str, reply: str = "") -> str:
        chat = [{"role": "user", "content": thinking.QUESTION}, {"role": "assistant", "content": reply}]
        render = partial(self.tokenizer.apply_chat_template, chat_template=template, tokenize=False)
        return str(render(chat) if reply else render(chat[:1], add_generation_prompt=True))


def is_text_only(name: str) -> bool:
    """Whether a name or folder holds a whole language model that takes no pictures."""
    try:
        with quiet():
            kind = PreTrainedConfig.get_config_dict(name)[0].get("model_type")
    except (OSError, ValueError):  # the other loader says what is wrong, or finds an adapter
        return False
    return kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and kind not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES


@quiet()
def load_text_model(name: str, settings: ModelConfig) -> TextModel:
    device, commit = choose_device(settings.device), revision(name, option=OPTION)
    dtype, trusted = getattr(torch, settings.dtype or choose_dtype(device)), settings.trust_remote_code
    check_quantisation(name, PreTrainedConfig.get_config_dict(name)[0])
    advice = "Download or save it again"
    with explain_load_error(name, f"The tokenizer of {name} did not load", advice):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=trusted)
    if not tokenizer.chat_template:
        raise InputError(f"{name} has no chat template. Give {OPTION} a model that is tuned to follow instructions.")
    keep_freed_memory()
    with explain_load_error(name, f"The weights of {name} did not load", advice):
        model = load_strict(AutoModelForCausalLM, name, trust_remote_code=trusted, dtype=dtype, device_map=device)
    loaded = TextModel(name, model, tokenizer)
    libraries = [version(each) for each in ("modbias", "transformers", "torch")]
    loaded.fingerprint = key(commit, device.type, str(dtype), loaded.template, libraries)
    return loaded
