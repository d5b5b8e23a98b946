"""GRPO's rewards, rollouts and loss."""

import signal
from pathlib import Path

import pytest
import torch
import transformers as hf
from peft import PeftModel

import modbias
from modbias import InputError, Prompt
from modbias.data.items import Item
from modbias.data.media.frames import Shape
from modbias.data.sampling import Sample
from modbias.finetuning.examples import TrainingExample
from modbias.finetuning.methods import grpo
from modbias.finetuning.methods.grpo import FOLLOW_UP, REWARDS, SampledReply
from modbias.models.config import ModelConfig
from modbias.training.trainer import Trainer
from tests import tiny_models
from tests.finetuning.helpers import weights
from tests.processes import WATCHED_CLI


@pytest.mark.parametrize(
    ("kind", "first", "second", "rewards"),
    [
        ("conflicting", SampledReply(" B", True), SampledReply(" No", True), [1, 1, 1]),
        ("matching", SampledReply("B", True), SampledReply("no", True), [1, 0, 1]),
        ("matching", SampledReply(" A", True), SampledReply(" Yes.", False), [0, 1, 0.5]),
        ("conflicting", SampledReply(" B.", False), SampledReply(" Not", True), [1, 0, 0]),
        ("conflicting", SampledReply(" C", True), SampledReply("yes no", False), [0, 0, 0]),
        ("conflicting", SampledReply("", True), SampledReply("", True), [0, 0, 0]),
        ("irrelevant", SampledReply("B", True), SampledReply("yes", True), [1, None, 1]),
    ],
)
def test_rewards(kind, first, second, rewards):
    unopposed = {"pair_kind": kind, "question": "Which?", "caption": "Hello."} if kind == "irrelevant" else {}
    sample = Sample(Item(id="a", media=Path("a"), **unopposed), "", Shape(1, 1, 1), "")
    example = TrainingExample(kind, sample, Prompt("", "", None, ("cat", "dog")), (0.0, 1.0))
    rollout = grpo.Rollout(example, prompt=None, replies=[first, second])
    assert [reward(rollout) for reward in REWARDS.values()] == rewards


def starts_in_ascii(rollout):
    """A reward within the reach of a random model, which never chances on a well-formed reply."""
    return float(rollout.replies[0].text[:1].isascii())


@pytest.fixture
def first_step(train, monkeypatch):
    """The task and the first step's rollouts, with the weights as they start."""

    class Stop(Exception):
        pass

    def stop(self, parts):
        raise Stop(self.task, grpo.sample_rollouts(self.task.model, parts[0]))

    def first_step(**options):
        monkeypatch.setattr(Trainer, "step", stop)
        with pytest.raises(Stop) as stopped:
            train(out="stopped", method="grpo", batch_size=1, validation=0, **options)
        return stopped.value.args

    return first_step


@pytest.mark.parametrize(
    "family", ["llava", *(pytest.param(name, marks=pytest.mark.slow) for name in ("video_llava", "qwen"))]
)
def test_a_rollouts_probabilities_are_those_of_the_plain_model(first_step, tiny, family):
    task, sampled = first_step(model=tiny(family))
    assert [rollout.example.kind for rollout in sampled] == ["matching"] * 8 + ["conflicting"] * 8
    ours = grpo.log_probabilities(task.model, sampled)
    model, chat = hf.AutoModelForImageTextToText.from_pretrained(tiny(family)), task.chat
    for rollout, row in zip(sampled[::5], ours[::5], strict=True):
        said = chat.processor.tokenizer.decode(
            [t for place, t in enumerate(rollout.tokens) if place not in rollout.sampled]
        )
        assert FOLLOW_UP in said and said.casefold().endswith("assistant:")
        media = ModelConfig().media_loader.load(rollout.example.sample.item.media)
        inputs, tokens = chat.inputs(media, "", rollout.example.prompt.text), torch.tensor([rollout.tokens])
        start = inputs["input_ids"].shape[1]
        for name in inputs.keys() & {"input_ids", "attention_mask", "mm_token_type_ids"}:
            more = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}.get(name, 0 * tokens)
            inputs[name] = torch.cat([inputs[name], more], dim=1)
        theirs = model(**inputs).logits[0, start - 1 : -1].log_softmax(-1).gather(1, tokens.T)[:, 0]
        torch.testing.assert_close(row, theirs[rollout.sampled], atol=1e-3, rtol=0)


@pytest.mark.slow
def test_the_gradient_is_that_of_group_relative_advantages(first_step, monkeypatch):
    task, sampled = first_step()
    scores = torch.arange(16.0).square() % 7
    by_rollout = {id(rollout): float(score) for rollout, score in zip(sampled, scores, strict=True)}
    monkeypatch.setattr(grpo, "REWARDS", {"given": lambda rollout: by_rollout[id(rollout)]})
    trained = [each for each in task.model.parameters() if each.requires_grad]
    task.model.train()
    theirs = torch.autograd.grad(task.loss(sampled), trained)
    groups = scores.view(2, 8)
    advantages = ((groups - groups.mean(1, keepdim=True)) / groups.std(1, keepdim=True)).flatten()
    loss = -(advantages * torch.stack([row.mean() for row in grpo.log_probabilities(task.model, sampled)])).mean()
    torch.testing.assert_close(theirs, torch.autograd.grad(loss, trained), atol=1e-4, rtol=1e-2)


@pytest.mark.slow
def test_the_reward_rises_and_the_result_is_a_plain_adapter(train, run, colours, tiny, monkeypatch):
    for name in list(REWARDS):
        monkeypatch.setitem(REWARDS, name, starts_in_ascii)
    start = train(out="start")
    result = train(model=start, method="grpo", steps=30, learning_rate=0.01, validation=0.2)
    before, after = (point.details["reward for answer"] for point in result.record.curve)
    assert after > before + 0.2 and sum(result.record.losses[-3:]) < sum(result.record.losses[:3])
    assert "Mean rewards" in repr(result) and "Mean rewards" in (result.folder / "README.md").read_text()
    assert weights(result.folder).keys() == weights(start.folder).keys()
    assert result.record.trained_weights == start.record.trained_weights
    PeftModel.from_pretrained(hf.AutoModelForImageTextToText.from_pretrained(tiny()), result.folder)
    assert run(colours, result, limit=2).plain.n == 2


@pytest.mark.slow
def test_the_penalty_is_for_leaving_the_model_that_it_starts_from(first_step, train):
    task, sampled = first_step(model=train(out="start", learning_rate=0.05, steps=6))
    task.model.train()
    assert task.loss(sampled).item() == pytest.approx(0, abs=1e-6)
    for each in task.model.parameters():
        if each.requires_grad:
            each.data /= 2
    assert task.loss(sampled) > 1e-3


REWARDED = "from modbias.finetuning.methods import grpo\n"
REWARDED += "grpo.REWARDS['format'] = lambda rollout: float(rollout.replies[0].text[:1].isascii())\n"


def test_a_killed_run_resumes_to_the_same_weights(train, colours, encoder, python, tmp_path, monkeypatch):
    start = train(out="start")
    options = "--method=grpo", "--steps=4", f"--encoder={encoder}", "--out=run"
    command = REWARDED + WATCHED_CLI, "train", colours, "--model", start.folder, *options
    assert python(*command, die_at=3).returncode == -signal.SIGKILL
    done = python(*command)
    assert (done.returncode, done.stderr.splitlines()) == (0, [f"Loading {start.folder}"])
    monkeypatch.setitem(REWARDS, "format", starts_in_ascii)
    whole = train(model=start, method="grpo", steps=4)
    torch.testing.assert_close(weights(tmp_path / "run"), weights(whole.folder), atol=2e-5, rtol=0)
    assert not all(each.equal(weights(start.folder)[name]) for name, each in weights(whole.folder).items())


def test_two_processes_on_a_conflict_data_set(colours, tiny, encoder, python, tmp_path):
    pairs = modbias.conflicts(colours, out=tmp_path / "pairs", encoder=encoder, progress=False)
    options = "--method=grpo", "--steps=3", "--limit=60", "--out=run"
    done = python(REWARDED + WATCHED_CLI, "train", pairs.folder, "--model", tiny(), *options, processes=2)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "weights-0").read_text() == (tmp_path / "weights-1").read_text()
    assert modbias.TrainedModel.open(tmp_path / "run").record.processes == 2


@pytest.mark.slow
def test_it_trains_in_half_precision(train, monkeypatch):
    monkeypatch.setitem(REWARDS, "format", starts_in_ascii)
    trained = weights(train(method="grpo", steps=2, dtype="bfloat16").folder)
    assert all(each.any() for name, each in trained.items() if "lora_B" in name)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*experimental")
def test_the_loss_and_its_gradient_are_those_of_trl(parts, tmp_path, monkeypatch):
    """TRL takes one step of plain gradient descent on given rollouts, away from a reference that differs."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
    torch.manual_seed(0)
    prompt, completions = [5, 6, 7], [torch.randint(10, 200, (1 + n % 4,)).tolist() for n in range(2 * grpo.GROUP_SIZE)]
    rewards = torch.cat([torch.rand(grpo.GROUP_SIZE), torch.full((grpo.GROUP_SIZE,), 0.3)])
    reference, ours, theirs = (hf.AutoModelForCausalLM.from_pretrained(parts["llm"]) for _ in range(3))
    for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        one.data += 0.05 * torch.randn_like(one)
        other.data = one.data.clone()

    def chosen(model):
        rows = (model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1] for tokens in completions)
        return [row.log_softmax(-1)[range(len(each)), each] for row, each in zip(rows, completions, strict=True)]

    loss = grpo.grpo_loss(chosen(ours), [row.detach() for row in chosen(reference)], rewards.view(2, -1))
    loss.backward()
    torch.optim.SGD(ours.parameters(), lr=1.0).step()

    rollouts = {"prompt_ids": [prompt] * len(completions), "completion_ids": completions, "logprobs": None}
    options = {
        "num_generations": grpo.GROUP_SIZE,
        "per_device_train_batch_size": len(completions),
        "beta": grpo.KL_WEIGHT,
    }
    options |= {"loss_type": "grpo", "max_steps": 1, "optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0}
    options |= {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "save_strategy": "no"}
    trainer = trl.GRPOTrainer(
        theirs,
        lambda completions, **_: rewards.tolist(),
        trl.GRPOConfig(tmp_path, report_to="none", **options),
        train_dataset=datasets.Dataset.from_dict({"prompt": ["one", "two"]}),
        processing_class=hf.AutoTokenizer.from_pretrained(parts["llm"]),
        rollout_func=lambda prompts, trainer: dict(rollouts),
    )
    assert loss.item() > 1e-3 and trainer.train().training_loss == pytest.approx(loss.item(), abs=1e-5)
    torch.testing.assert_close(theirs.state_dict(), ours.state_dict(), atol=1e-5, rtol=0)


def test_a_template_that_takes_one_question_is_named(train, tmp_path):
    model = tiny_models.save(tmp_path / "base")
    (file := model / "chat_template.jinja").write_text(file.read_text().replace("in messages", "in messages[:1]"))
    with pytest.raises(InputError, match="only one question"):
        train(model=model, method="grpo")
