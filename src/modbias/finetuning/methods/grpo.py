"""Group Relative Policy Optimization (Shao et al. 2024). TRL gives each step's loss, and our loop does the rest."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from trl import GRPOConfig, GRPOTrainer

from modbias.data.sampling import Sample
from modbias.finetuning.data import PreparedData
from modbias.finetuning.encoding import Encodings
from modbias.finetuning.examples import Example, ExampleBuilder
from modbias.finetuning.methods.rewards import FITS, REWARDS
from modbias.finetuning.methods.rollouts import Rollout, log_probabilities, sample_rollouts
from modbias.finetuning.methods.sft import MOST_STEPS_BETWEEN_VALIDATIONS, Batch, SFTTask
from modbias.finetuning.model import TrainableModel
from modbias.models.hf.quiet import quiet
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Schedule
from modbias.utils.storage import seeded

GROUP = 8
KL_WEIGHT = 0.04

Rewards = dict[str, list[float]]


class GRPOTask(SFTTask):
    """An item's turn is one prompt with a true caption and one with a false one."""

    def __init__(
        self, model: TrainableModel, materials: PreparedData, encodings: Encodings, distributed: DistributedContext
    ) -> None:
        super().__init__(model, materials, encodings, distributed)
        with quiet(), TemporaryDirectory() as unused:
            self.policy = _Policy(model, distributed.accelerator.mixed_precision, unused)

    @property
    def schedule(self) -> Schedule:
        between = min(self.split.steps, MOST_STEPS_BETWEEN_VALIDATIONS)
        return replace(super().schedule, steps_per_validation=between, validates_first=True)

    def turn(self, sample: Sample, random: Random) -> list[Example]:
        return _both_ways(self.writer, sample, random)

    def losses(self, batch: Batch, done: float) -> Iterator[Tensor]:
        """GRPO's loss is near 0 however training goes, so it lends its gradient to the share of the reward missed."""
        talks = sample_rollouts(self.model, *batch, GROUP)
        loss = self.policy.loss(talks)
        yield loss - loss.detach() + 1 - fmean(map(fmean, _rewards(talks).values()))

    def validate(self) -> tuple[float, dict[str, float]]:
        score, details = super().validate()
        torch.manual_seed(seeded(self.settings.seed, "rewards").getrandbits(63))
        rewards: Rewards = defaultdict(list)
        for sample in self.split.examined:
            examples = _both_ways(self.examiner, sample, seeded(self.settings.seed, "rewards", sample.id))
            with self.distributed.accelerator.autocast():
                for name, given in _rewards(sample_rollouts(self.model, *self.loaded(examples), GROUP)).items():
                    rewards[name] += given
        return score, details | {f"reward for {name}": fmean(given) for name, given in rewards.items()}


def _both_ways(writer: ExampleBuilder, sample: Sample, random: Random) -> list[Example]:
    """Always two, since TRL gathers equal shares from the processes. A pair without a conflict comes twice."""
    return list(islice(cycle(writer.examples(sample, list(FITS), random)), len(FITS)))


def _rewards(talks: list[Rollout]) -> Rewards:
    given = {name: [reward for talk in talks if (reward := talk.reward(name)) is not None] for name in REWARDS}
    return {name: rewards for name, rewards in given.items() if rewards}


class _Config(GRPOConfig):  # type: ignore[misc]
    @property
    def n_gpu(self) -> int:
        """Of this process. TRL refuses a machine on which it sees several."""
        return min(1, super().n_gpu)


class _Policy(GRPOTrainer):  # type: ignore[misc]
    """TRL's advantages, clipped objective and KL penalty, on talks that the learner samples and scores."""

    def __init__(self, learner: TrainableModel, mixed_precision: str, folder: str) -> None:
        self.learner, self.talks = learner, list[Rollout]()
        config = _Config(
            output_dir=folder,
            num_generations=GROUP,
            per_device_train_batch_size=GROUP,
            beta=KL_WEIGHT,
            loss_type="grpo",
            pad_to_multiple_of=None,
            gradient_checkpointing=False,
            router_aux_loss_coef=0.0,
            bf16=False,
            use_cpu=learner.runner.model.device.type == "cpu",
            accelerator_config={"use_configured_state": True},
            report_to="none",
        )
        config.mixed_precision = mixed_precision
        super().__init__(
            learner.adapted,
            [_as_trl_calls(name) for name in REWARDS],
            config,
            train_dataset=Dataset.from_dict({"prompt": [""]}),
            processing_class=learner.runner.chat.processor.tokenizer,
            rollout_func=lambda prompts, trainer: self._rollout(),
        )
        self.current_gradient_accumulation_steps = 1  # the loop accumulates
        learner.adapted.set_adapter("default")  # TRL has added a copy as the reference, which must stay frozen

    def loss(self, talks: list[Rollout]) -> Tensor:
        self.talks = talks
        scored = self._generate_and_score_completions([{"prompt": "", "talk": talk} for talk in talks])
        torch.clear_autocast_cache()  # it holds weights that were cast without their gradients
        loss: Tensor = self.compute_loss(self.model, scored)
        self._metrics["train"].clear()
        return loss

    def _rollout(self) -> dict[str, Any]:
        return {
            "prompt_ids": [talk.prompt.reading.prompt for talk in self.talks],
            "completion_ids": [talk.tokens for talk in self.talks],
            "env_mask": [[int(place in talk.own) for place in range(len(talk.tokens))] for talk in self.talks],
            "logprobs": None,
        }

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Tensor, attention_mask: Tensor, logits_to_keep: int, **_: Any
    ) -> tuple[Tensor, Tensor, None]:
        chosen, entropies = log_probabilities(self.learner, self.talks, logits_to_keep)
        return chosen.to(input_ids.device), entropies.to(input_ids.device), None

    def _move_model_to_device(self, model: Any, device: Any) -> None:
        """It is on the device that the user chose."""

    def _send_telemetry(self) -> None:
        """modbias reports to no one."""


def _as_trl_calls(name: str) -> Callable[..., list[float | None]]:
    def reward(talk: list[Rollout], **_: Any) -> list[float | None]:
        return [each.reward(name) for each in talk]

    reward.__name__ = name
    return reward
