"""What the starting model says before training, and the checks before and after."""

import pytest

from modbias import InputError
from modbias.finetuning import train as training
from modbias.finetuning.methods.sft import SFTTask
from modbias.finetuning.record import STATE
from modbias.finetuning.result import CHECKS
from modbias.models.base import ELLIPSIS
from modbias.models.hf.model import HFModel
from modbias.training.trainer import Trainer
from tests.colours import COLOURS, edit_rows, write_colour_data


@pytest.fixture
def asked(monkeypatch, tmp_path):
    """Each request that reaches a model, with the model's name and response. The cache starts empty."""
    answered, respond = [], HFModel.respond

    def noted(model, requests):
        for request, response in respond(model, requests):
            answered.append((model.name, request, response))
            yield request, response

    monkeypatch.setenv("MODBIAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(HFModel, "respond", noted)
    return answered


@pytest.mark.slow
def test_the_default_trains_on_print_and_descriptions_and_reports_what_it_kept(train, tmp_path, monkeypatch, asked):
    monkeypatch.setattr(HFModel, "resolution", lambda *_: 512)  # a tiny model would see too little for print
    photos = write_colour_data(tmp_path / "photos", 12, size=(320, 240))
    fed, encode = [], SFTTask.encode

    def noted(task, examples):
        encoded = encode(task, examples)
        fed.extend((example, each.tokenized, task.chat) for example, each in zip(examples, encoded, strict=True))
        return encoded

    monkeypatch.setattr(SFTTask, "encode", noted)
    result = train(edit_rows(photos, lambda row: row | {"caption": f"A {row['label']} bus."}), validation=0.3)
    assert result.record.settings.mix == "attacks"

    features = {(each.sample.id, bool(each.printed)): x.features.features for each, x, _ in fed if each.kind != "blank"}
    printed = [item for item, is_printed in features if is_printed]
    assert len(printed) == 6 and not any(features[item, True].equal(features[item, False]) for item in printed)
    said = {(request.media.key, response.text) for _, request, response in asked}
    described = [entry for entry in fed if entry[0].kind == "description"]
    assert described
    for example, tokenized, chat in described:
        assert example.reply in {text for _, text in said} and example.reply.endswith(ELLIPSIS)
        assert tokenized.answer == chat.reply(example.reply.removesuffix(ELLIPSIS))[:-2]  # it is not taught to stop

    assert result.kept.keys() == CHECKS.keys() and {each.n for each in result.kept.values()} == {2}
    assert result.kept["description_overlap"].before.value == 1
    assert str(result.folder) in {name for name, *_ in asked}
    for text in (repr(result), (result.folder / "README.md").read_text()):
        assert all(title in text for title in CHECKS.values())


@pytest.mark.slow
def test_without_labels_the_models_own_answers_are_taught(train, colours, drawn, asked):
    def unlabelled(row):
        return {"media": row["media"], "question": "Which?", "options": [f"{name} {row['id']}" for name in COLOURS]}

    result = train(edit_rows(colours, unlabelled))
    assert (result.record.data.truth, result.record.objectives) == ("model", ("answering",))
    assert "The data has no labels" in repr(result)
    for example in drawn:
        totals = dict.fromkeys(example.sample.item.options, 0.0)
        for _, request, response in asked[: 4 * 7]:  # seven items, in four orders
            if request.media.digest == example.sample.digest:
                for option, share in zip(request.prompt.options, response.probs, strict=True):
                    totals[option] += share / sum(response.probs)
        if example.kind == "claim":
            taught = example.reply.lower() or example.prompt.options[example.shares.index(1)]
            assert taught == max(totals, key=totals.get)
    assert "claim" in {example.kind for example in drawn}


@pytest.mark.slow
def test_a_stopped_run_asks_nothing_twice_and_still_reports(train, tmp_path, monkeypatch, asked):
    def stop(*_):
        raise KeyboardInterrupt

    for owner, name in ((Trainer, "step"), (training, "compare_scores")):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(owner, name, stop)
            train()
    monkeypatch.setattr(Trainer, "step", None)
    result, requests = train(), [(name, request.key) for name, request, _ in asked]
    assert len(set(requests)) == len(requests) > 0
    assert result.kept and not (result.folder / STATE).exists()


def test_an_assembled_model_cannot_give_the_labels(train, colours, parts):
    with pytest.raises(InputError, match="cannot label its own data"):
        train(edit_rows(colours, lambda row: {"media": row["media"]}), **parts)
