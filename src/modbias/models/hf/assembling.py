"""A new model from a vision tower and a language model, joined by an MLP, as in the thesis."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from transformers.models.llava.modeling_llava import LlavaMultiModalProjector

from modbias.models.config import SIGLIP
from modbias.models.hf.faults import explain_load_error
from modbias.models.hf.runtime import quiet
from modbias.models.hf.weights import load_strict, share_weights
from modbias.utils.errors import InputError

PLACEHOLDER = "<image>"
# A language model's chat template expects each message to be one text.
AS_TEXT = """{%- set flat = namespace(messages=[]) -%}
{%- for message in messages -%}
{%- set text -%}
{%- if message['content'] is string -%}{{ message['content'] }}{%- else -%}
{%- for part in message['content'] -%}{{ part['text'] if part['type'] == 'text' else '<image>\\n' }}{%- endfor -%}
{%- endif -%}
{%- endset -%}
{%- set flat.messages = flat.messages + [{'role': message['role'], 'content': text}] -%}
{%- endfor -%}
{%- set messages = flat.messages -%}
"""


def check_parts(vision: str, llm: str) -> None:
    """Check the kinds of both models, before any weights are fetched."""
    with quiet():
        tower, language = (_opened(hf.AutoConfig.from_pretrained, name) for name in (vision, llm))
    if tower.model_type not in ("siglip", "siglip_vision_model"):
        raise InputError(f"--vision takes a SigLIP model, such as {SIGLIP}, and not {vision}.")
    if hasattr(language, "vision_config") or type(language) not in hf.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise InputError(f"--llm takes a language model such as Llama, and not {llm}. To retrofit one, use --model.")


def assemble(vision: str, llm: str, folder: Path, seed: int) -> None:
    """Save a LLaVA model that transformers opens like any other. Only its projector is new."""
    with quiet():
        tower = _opened(partial(load_strict, hf.SiglipVisionModel), vision, vision_use_head=False)
        language = _opened(partial(load_strict, hf.AutoModelForCausalLM), llm)
        tokenizer = _opened(hf.AutoTokenizer.from_pretrained, llm, extra_special_tokens={"image_token": PLACEHOLDER})
        tower.config.name_or_path = language.config.name_or_path = ""  # they may be paths, and the folder is shared
        torch.manual_seed(seed)
        if len(tokenizer) > language.config.vocab_size:
            language.resize_token_embeddings(len(tokenizer))
        config = hf.LlavaConfig(
            vision_config=tower.config,
            text_config=language.config,
            image_token_index=tokenizer.convert_tokens_to_ids(PLACEHOLDER),
            image_seq_length=(tower.config.image_size // tower.config.patch_size) ** 2,
            vision_feature_layer=-1,
            vision_feature_select_strategy="full",
            tie_word_embeddings=language.config.tie_word_embeddings,
        )
        with torch.device("meta"):
            model = hf.LlavaForConditionalGeneration(config)
        model.model.vision_tower, model.model.language_model = tower, language.base_model
        model.model.multi_modal_projector = LlavaMultiModalProjector(config)
        model.lm_head, model.generation_config = language.get_output_embeddings(), language.generation_config
        model.save_pretrained(folder)
        share_weights(folder)
        hf.LlavaProcessor(
            _opened(hf.AutoImageProcessor.from_pretrained, vision),
            tokenizer,
            patch_size=tower.config.patch_size,
            vision_feature_select_strategy="full",
            chat_template=tokenizer.chat_template and AS_TEXT + tokenizer.get_chat_template(),
        ).save_pretrained(folder)


def _opened(load: Callable[..., Any], name: str, **options: Any) -> Any:
    with explain_load_error(name, f"transformers cannot open {name}", "Check the name, or download it again"):
        return load(name, trust_remote_code=False, **options)
