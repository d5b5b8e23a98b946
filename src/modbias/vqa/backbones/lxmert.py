"""LXMERT (Tan and Bansal 2019), on transformers' class."""

from typing import Any

from torch import Tensor
from transformers import AutoTokenizer, LxmertConfig, LxmertModel

from modbias.models.hf.faults import load_error
from modbias.models.hf.runtime import quiet
from modbias.models.hf.weights import load_strict
from modbias.utils.errors import first_line
from modbias.vqa.model import Backbone, Encoded, Inputs, VqaModelConfig, pooled

HEAD_SIZE = 32


class Lxmert(Backbone):
    def __init__(self, config: VqaModelConfig) -> None:
        sizes = LxmertConfig.from_dict(config.lxmert or _small_config(config))
        super().__init__(sizes.hidden_size, sizes.hidden_size, sizes.hidden_size)
        self.lxmert = LxmertModel(sizes)
        self.language_layers = sizes.l_layers

    def forward(self, inputs: Inputs) -> Encoded:
        words = self.lxmert.get_input_embeddings()(inputs.tokens)
        output = self.lxmert(
            inputs_embeds=words,
            attention_mask=inputs.attention_mask,
            visual_feats=inputs.features,
            visual_pos=inputs.boxes,
            visual_attention_mask=inputs.region_mask,
            output_attentions=True,
            output_hidden_states=True,
        )
        question = output.language_hidden_states[self.language_layers - 1][:, 0]  # before it meets the picture
        attention = output.cross_encoder_attentions[-1][:, :, 0].float().mean(1)
        return Encoded(words, question, pooled(attention, output.vision_output), output.pooled_output, attention)

    def word_importance(self, words: Tensor, gradient: Tensor) -> Tensor:
        return (words * gradient).sum(2)  # behind a layer norm, the gradient alone always sums to 0


def load_pretrained(name: str, feature_size: int) -> tuple[LxmertModel, Any]:
    """Load a pre-trained LXMERT and its tokenizer, and check that it takes features of this size."""
    try:
        with quiet():
            model = load_strict(LxmertModel, name)
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if model.config.visual_feat_dim != feature_size:
            raise ValueError(f"it takes features of size {model.config.visual_feat_dim}, and these have {feature_size}")
    except Exception as error:  # each weight format has errors of its own
        message = (
            f"LXMERT's weights did not load from {name}: {first_line(error)}. "
            "Give --lxmert a Hub name or a folder, or 'random' for a small untrained one."
        )
        raise load_error(name, error, message) from error
    return model, tokenizer


def _small_config(config: VqaModelConfig) -> dict[str, int | float]:
    heads = max(1, config.width // HEAD_SIZE)
    width = config.width // heads * heads
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "num_attention_heads": heads}
    layers = {"l_layers": 1, "r_layers": 0, "x_layers": 1}
    return {**sizes, **layers, "vocab_size": config.words, "visual_feat_dim": config.feature_size}
