"""A model as it is trained: LoRA in its language model, its projector whole, and a fusion."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.utils.constants import SAFETENSORS_WEIGHTS_NAME
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from modbias.finetuning.config import TrainConfig
from modbias.finetuning.methods.steering import Steering
from modbias.models.fusions import FUSIONS
from modbias.models.hf.engines import Runner
from modbias.models.hf.fused import FusedModel
from modbias.models.hf.parts import language_model_name, projector_name
from modbias.models.hf.passes import EncodedExample, one_by_one
from modbias.models.hf.quiet import quiet
from modbias.models.hf.trained import BASE, FUSION, ModelMetadata, TrainedFolder
from modbias.models.hf.weights import share_weights
from modbias.training.checkpoints import copied
from modbias.utils.errors import InputError, first_line
from modbias.utils.storage import seeded, write_atomically

# As shares of the learning rate. A trained projector has much to lose, and a new one has everything to learn.
TRAINED_PROJECTOR_RATE = 0.1
NEW_PROJECTOR_RATE = 3.0


class TrainableModel(torch.nn.Module):
    def __init__(self, runner: Runner, settings: TrainConfig, packs: bool, start: TrainedFolder | None = None) -> None:
        super().__init__()
        model, language = runner.model, language_model_name(runner.model)
        self.runner, self.settings, self.packs = runner, settings, packs
        torch.manual_seed(seeded(settings.seed, "weights").getrandbits(63))
        layers = {name.rpartition(".")[2] for name, each in model.get_decoder().named_modules() if _is_linear(each)}
        lora = LoraConfig(
            r=settings.rank,
            lora_alpha=2 * settings.rank,
            target_modules=rf"{re.escape(language)}\..*\.({'|'.join(sorted(layers))})",
            modules_to_save=[projector_name(model)],
        )
        with quiet():
            self.adapted = get_peft_model(model, lora)
        self.fusion = FUSIONS[settings.fusion](runner.config.hidden_size).to(model.device)
        self.fused = FusedModel(model, self.fusion, runner.chat.closing)
        self.steering = Steering(settings.trust, settings.items_per_step)
        for each in self.parameters():
            if each.requires_grad:
                each.data = each.data.float()  # small updates are lost in half precision
        if start:
            self._go_on_from(start)

    def forward(self, examples: Sequence[EncodedExample]) -> list[torch.Tensor]:
        readings = [each.reading for each in examples]
        if self.packs and self.fused.takes(readings):
            return self.fused.logits(readings)
        if self.settings.fusion != "mlp":
            raise InputError("A prompt outgrows the model's sliding window. Use --fusion mlp, or fewer --frames.")
        return one_by_one(self.runner, examples)

    def embedded(self, text: str) -> torch.Tensor:
        tokens = torch.tensor(
            self.runner.chat.words(text) or self.runner.chat.reply(""), device=self.runner.model.device
        )
        embedded: torch.Tensor = self.runner.model.get_input_embeddings()(tokens)
        return embedded

    def optimizer(self) -> torch.optim.Optimizer:
        projector = set(self.runner.model.get_submodule(projector_name(self.runner.model)).parameters())
        trained = [each for each in self.parameters() if each.requires_grad]
        share = NEW_PROJECTOR_RATE if self.settings.llm else TRAINED_PROJECTOR_RATE
        groups: list[dict[str, Any]] = [
            {"params": [each for each in trained if each not in projector]},
            {"params": [each for each in trained if each in projector], "rate_share": share},
        ]
        return torch.optim.AdamW(groups, weight_decay=0.01, foreach=True)

    def save(self, folder: Path, description: ModelMetadata) -> None:
        config = self.adapted.active_peft_config
        config.base_model_name_or_path, config.revision = description.base or BASE, description.base_commit
        with quiet():
            self.adapted.save_pretrained(str(folder / description.adapter), save_embedding_layers=False)
        (folder / description.adapter / "README.md").unlink(missing_ok=True)  # PEFT's blank form
        share_weights(folder / description.adapter)
        if weights := self.fusion.state_dict():
            write_atomically(folder / FUSION, save(copied(weights)))

    def _go_on_from(self, start: TrainedFolder) -> None:
        try:
            adapter = load_file(start.folder / start.description.adapter / SAFETENSORS_WEIGHTS_NAME)
            if adapter.keys() != get_peft_model_state_dict(self.adapted, save_embedding_layers=False).keys():
                raise ValueError("its adapter has other layers")
            set_peft_model_state_dict(self.adapted, adapter)
        except (OSError, SafetensorError, RuntimeError, ValueError) as error:
            raise InputError(f"{start.folder} did not load: {first_line(error):.200}. Copy it again.") from error
        self.fusion.load(start.folder / FUSION)


def _is_linear(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.nn.Linear)
