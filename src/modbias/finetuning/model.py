"""The model in training: LoRA in its language model, a fusion and, from stored features, its whole projector."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, cast

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.utils.constants import SAFETENSORS_WEIGHTS_NAME
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from modbias.finetuning.config import TrainConfig
from modbias.finetuning.methods.steering import Steering
from modbias.models.fusions import FUSIONS
from modbias.models.hf.features import language_model_name, lora_targets, projector_name
from modbias.models.hf.fused import FusedModel
from modbias.models.hf.onednn import fast_products
from modbias.models.hf.passes import EncodedExample, Pass, from_pixels, one_by_one
from modbias.models.hf.runner import Runner
from modbias.models.hf.runtime import quiet
from modbias.models.hf.trained import BASE, FUSION, ModelMetadata, TrainedFolder
from modbias.models.hf.weights import share_weights
from modbias.training.checkpoints import copied
from modbias.utils.errors import InputError, first_line
from modbias.utils.storage import seeded, write_atomically

# As shares of the learning rate. A trained projector has much to lose, and a new one has everything to learn.
TRAINED_PROJECTOR_RATE, NEW_PROJECTOR_RATE = 0.1, 3.0


class TrainableModel(torch.nn.Module):
    """A loaded model with weights to train.

    Args:
        runner: The base model, which is changed in place.
        config: The rank, the fusion, the trust and the seed.
        way: The pass that takes examples to logits.
        start: A trained model whose weights to begin with, or None.
    """

    def __init__(self, runner: Runner, config: TrainConfig, way: Pass, start: TrainedFolder | None) -> None:
        super().__init__()
        model, self.runner, self.config, self.way = runner.model, runner, config, way
        self.packs, self.projector = way is Pass.PACKED, [] if way is Pass.PIXELS else [projector_name(model)]
        torch.manual_seed(seeded(config.seed, "weights").getrandbits(63))
        lora = LoraConfig(
            r=config.rank,
            lora_alpha=2 * config.rank,
            target_modules=lora_targets(model),
            modules_to_save=self.projector or None,
        )
        with quiet():
            self.adapted = get_peft_model(model, lora)
        self.fusion = FUSIONS[config.fusion](runner.config.hidden_size).to(model.device)
        self.fused = FusedModel(model, self.fusion, runner.chat.closing)
        self.steering = Steering(config.trust, config.items_per_step)
        self.trainable = {name: each for name, each in self.named_parameters() if each.requires_grad}
        for each in self.trainable.values():
            each.data = each.data.float()  # small updates are lost in half precision
        if start:
            self._load(start)

    def forward(self, examples: Sequence[EncodedExample]) -> list[torch.Tensor]:
        """Return each example's logits, after its prompt and after each token of its answer."""
        tokenized = [each.tokenized for each in examples]
        with fast_products(self.runner.model.device):
            if self.packs and self.fused.takes(tokenized):
                return self.fused.logits(tokenized)
            if self.config.fusion != "mlp":
                raise InputError("A prompt outgrows the model's sliding window. Use --fusion mlp, or fewer --frames.")
            return (from_pixels if self.way is Pass.PIXELS else one_by_one)(self.runner, examples)

    def train(self, mode: bool = True) -> Self:
        """Leave the vision tower as an audit runs it: without dropout, and with its batch statistics fixed."""
        super().train(mode)
        self.runner.model.eval()
        for name in (language_model_name(self.runner.model), *self.projector):
            self.runner.model.get_submodule(name).train(mode)
        return self

    def embed(self, text: str) -> torch.Tensor:
        """Return the language model's input embeddings of a text's tokens."""
        model, tokens = self.runner.model, self.runner.chat.words(text) or self.runner.chat.reply("")
        return cast(torch.Tensor, model.get_input_embeddings()(torch.tensor(tokens, device=model.device)))

    def copy_weights(self) -> dict[str, torch.Tensor]:
        return {name: each.detach().clone() for name, each in self.trainable.items()}

    def optimizer(self) -> torch.optim.Optimizer:
        projector = {each for name in self.projector for each in self.runner.model.get_submodule(name).parameters()}
        share = NEW_PROJECTOR_RATE if self.config.llm else TRAINED_PROJECTOR_RATE
        groups: list[dict[str, Any]] = [
            {"params": [each for each in self.trainable.values() if each not in projector]},
            {"params": [each for each in self.trainable.values() if each in projector], "rate_share": share},
        ]
        return torch.optim.AdamW(groups, weight_decay=0.01, foreach=True)

    def save(self, folder: Path, metadata: ModelMetadata) -> None:
        """Write the PEFT adapter, and the fusion's weights if it has any."""
        lora, adapter = self.adapted.active_peft_config, folder / metadata.adapter
        lora.base_model_name_or_path, lora.revision = metadata.base or BASE, metadata.base_commit
        with quiet():
            self.adapted.save_pretrained(str(adapter), save_embedding_layers=False)
        (adapter / "README.md").unlink(missing_ok=True)  # PEFT's blank form
        share_weights(adapter)
        if weights := self.fusion.state_dict():
            write_atomically(folder / FUSION, save(copied(weights)))

    def _load(self, start: TrainedFolder) -> None:
        try:
            adapter = load_file(start.folder / start.metadata.adapter / SAFETENSORS_WEIGHTS_NAME)
            if adapter.keys() != get_peft_model_state_dict(self.adapted, save_embedding_layers=False).keys():
                raise ValueError("its adapter has other layers")
            set_peft_model_state_dict(self.adapted, adapter)
        except (OSError, SafetensorError, RuntimeError, ValueError) as error:
            raise InputError(f"{start.folder} did not load: {first_line(error):.200}. Copy it again.") from error
        self.fusion.load(start.folder / FUSION)
