"""`modbias train`: what it starts from, its folder, and resuming."""

import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
import transformers as hf
from peft import PeftModel

import modbias
from modbias import InputError
from modbias.finetuning import record
from modbias.finetuning.methods.sft import SFTTask
from modbias.utils import environment
from tests import tiny_models
from tests.colours import edit_rows, read_rows, write_manifest
from tests.finetuning.helpers import probs, weights
from tests.processes import WATCHED_CLI


@pytest.mark.slow
@pytest.mark.parametrize("start", ["retrofit", "assembled"])
def test_an_mlp_model_loads_with_plain_peft_and_moves_whole(train, run, colours, tiny, parts, start, tmp_path):
    result = train(learning_rate=0.01, **parts if start == "assembled" else {})
    suffixes = {path.suffix for path in result.folder.iterdir() if path.is_file() and path.name[0] != "."}
    assert suffixes == {".json", ".safetensors", ".md", ".svg"}
    assert len(ElementTree.parse(result.folder / "curves.svg").findall("{*}polyline")) == 2
    folder = result.folder.rename(tmp_path / "moved")
    base = folder / "base" if start == "assembled" else tiny()
    model = PeftModel.from_pretrained(hf.AutoModelForImageTextToText.from_pretrained(base), folder)
    ours, untrained = (probs(run(colours, each, limit=4)) for each in (folder, base))
    theirs = probs(run(colours, model, processor=hf.AutoProcessor.from_pretrained(base), limit=4))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    assert not torch.allclose(ours, untrained, atol=1e-3)


def test_an_assembled_model_is_its_two_parts(train, parts):
    base = train(**parts).folder / "base"
    model = hf.AutoModelForImageTextToText.from_pretrained(base)
    tokens, pixels = torch.arange(9)[None], torch.randn(1, 3, 32, 32)
    language = hf.AutoModelForCausalLM.from_pretrained(parts["llm"])(tokens).logits
    torch.testing.assert_close(model(tokens).logits[..., :-1], language)
    vision = hf.SiglipModel.from_pretrained(parts["vision"]).vision_model(pixels).last_hidden_state
    torch.testing.assert_close(model.model.vision_tower(pixels).last_hidden_state, vision)
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "{{ 1 }}"}]}]
    assert hf.AutoProcessor.from_pretrained(base).apply_chat_template(chat) == "<s><image>\n{{ 1 }}</s>Reply:\n"


@pytest.mark.slow
def test_a_language_model_without_a_chat_template_can_be_assembled(train, run, colours, parts, tmp_path):
    llm = shutil.copytree(parts["llm"], tmp_path / "llm", ignore=shutil.ignore_patterns("*.jinja"))
    result = train(**parts | {"llm": llm}, preset="thesis", steps=2, accumulation=2)
    assert run(colours, result, limit=2).run.model["chat_template"] == "USER/ASSISTANT"


@pytest.mark.slow
def test_an_audit_warns_of_items_and_groups_that_were_trained_on(train, run, colours, tmp_path):
    rows = [row | {"group": f"g{n // 2}"} for n, row in enumerate(read_rows(colours))]
    result = train(write_manifest(colours, rows[:23]), epochs=1, validation=0)
    renamed = [row | {"id": f"new {n}"} for n, row in enumerate(rows[20:30])]
    audit = run(write_manifest(colours, renamed), result, orders=1)
    assert (audit.run.data.trained_on, audit.run.data.same_group) == (3, 1)
    assert all("trained on 3 of these 10 items" in text for text in (repr(audit), audit.report.read_text()))
    assert "Warning" not in repr(run(write_manifest(colours, rows[24:28]), result, orders=1))


def test_a_finished_run_reopens_and_another_is_refused(train, colours, tmp_path):
    first = train()
    assert train().record == first.record
    for options, message in (
        ({"fusion": "ivtp"}, "its fusion"),
        ({"steps": 4}, "its steps"),
        ({"out": "."}, "not a training"),
    ):
        with pytest.raises(InputError, match=message):
            train(**options)
    with pytest.raises(InputError, match="its data"):
        train(edit_rows(colours, lambda row: row | {"caption": "new"}))
    assert modbias.TrainedModel.open(first.folder).record == first.record


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fusion": "glue"}, "Choose from mlp"), ({"model": "no/such-model"}, "not found"), ({"limit": 1}, "--limit")],
)
def test_wrong_input_leaves_no_folder(train, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(**options)
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
@pytest.mark.parametrize("fusion", ["mlp", "cross-attention"])
def test_training_goes_on_from_a_trained_model(train, run, colours, tiny, fusion):
    first = train(fusion=fusion, learning_rate=0.01, steps=8, validation=0.25)
    second = train(model=first, out="second", fusion=fusion, learning_rate=1e-9, seed=1, steps=8, validation=0.25)
    torch.testing.assert_close(weights(second.folder), weights(first.folder), atol=1e-6, rtol=0)
    cards = [(each.folder / "README.md").read_text() for each in (first, second)]
    assert [f"Its base model is `{Path(tiny()).name}`" in card for card in cards] == [False, True]
    assert 16 < run(colours, second, orders=1).run.data.trained_on <= 32
    with pytest.raises(InputError, match="trained with --rank 16"):
        train(model=first, out="third", fusion=fusion, rank=4)


def test_another_librarys_adapter_is_no_start(train):
    first = train().folder
    for name in ("modbias.json", "training.json"):
        (first / name).unlink()
    with pytest.raises(InputError, match="is an adapter"):
        train(model=first, out="other")


def test_parts_of_the_wrong_kind_are_refused(train, parts, tiny):
    with pytest.raises(InputError, match="--vision takes"):
        train(**parts | {"vision": parts["llm"]})
    with pytest.raises(InputError, match="--llm takes"):
        train(**parts | {"llm": tiny()})


@pytest.mark.parametrize("spoil", [lambda loss: loss / 0, lambda loss: (loss * 0).sqrt()], ids=["loss", "gradient"])
def test_a_loss_that_is_not_finite_keeps_the_last_good_model(train, run, colours, tmp_path, monkeypatch, spoil):
    losses = SFTTask.losses

    def spoilt(task, batch, done):
        return (spoil(loss) if done >= 0.5 else loss for loss in losses(task, batch, done))

    monkeypatch.setattr(SFTTask, "losses", spoilt)
    with pytest.raises(InputError, match=r"finite at step 4.*last good model, from step 2"):
        train(steps=6)
    assert all(each.isfinite().all() for each in weights(tmp_path / "model").values())
    assert run(colours, tmp_path / "model", limit=2).plain.n == 2
    assert "stopped being finite" in (tmp_path / "model/README.md").read_text()
    with pytest.raises(InputError, match="last good model"):
        train(steps=6)


def test_a_killed_run_resumes_to_the_same_weights(train, run, colours, tiny, python, tmp_path):
    options = "--fusion=cross-attention", "--trust=even", "--steps=6", "--out=run"
    command = WATCHED_CLI, "train", colours, "--model", tiny(), *options
    assert python(*command, die_at=3).returncode == -signal.SIGKILL
    assert (tmp_path / "run" / record.STATE).stat().st_size < 500_000
    with pytest.raises(InputError, match="has not finished"):
        run(colours, tmp_path / "run", out=tmp_path / "audit")
    done = python(*command)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Next: modbias audit OTHER_DATA --model run"), (
        done.stderr
    )
    assert (tmp_path / "steps-0").read_text().split() == list("0122345")
    whole = train(fusion="cross-attention", trust="even", steps=6)
    torch.testing.assert_close(weights(tmp_path / "run"), weights(whole.folder), atol=1e-5, rtol=0)


def test_two_processes_train_the_model_that_one_does(train, colours, tiny, python, tmp_path):
    options = "--fusion=ivtp", "--trust=even", "--steps=4", "--accumulation=2", "--out=run"
    done = python(WATCHED_CLI, "train", colours, "--model", tiny(), *options, processes=2)
    assert (done.returncode, done.stdout.count("Model card:")) == (0, 1), done.stderr
    assert (tmp_path / "weights-0").read_text() == (tmp_path / "weights-1").read_text()
    alone, shared = (
        train(fusion="ivtp", trust="even", steps=4, accumulation=2),
        modbias.TrainedModel.open(tmp_path / "run").record,
    )
    assert (shared.processes, shared.losses) == (2, pytest.approx(alone.record.losses, abs=1e-4))
    torch.testing.assert_close(weights(tmp_path / "run"), weights(alone.folder), atol=1e-4, rtol=0)


@pytest.mark.parametrize("options", [{"steps": 3}, {"steps": 1, "validation": 0, "batch_size": 6}, {"steps": 30}])
def test_weights_that_blow_up_are_never_saved(train, tmp_path, monkeypatch, options):
    monkeypatch.setattr("modbias.training.trainer.SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(InputError, match="stopped being finite"):
        train(learning_rate=1e20, **options)
    assert not (tmp_path / "model").exists()


def test_a_users_folder_and_a_damaged_model_are_left_alone(train, colours):
    manifest = colours.rename(colours.with_name("training.json"))
    before = manifest.read_bytes()
    with pytest.raises(InputError, match="not a training folder"):
        train(manifest, out="data")
    assert manifest.read_bytes() == before
    (train(manifest).folder / "modbias.json").unlink()
    with pytest.raises(InputError, match="has lost its"):
        train(manifest)


@pytest.mark.slow
def test_a_base_that_changed_or_moved_is_named(train, run, colours, tmp_path):
    result = train(model=(base := tiny_models.save(tmp_path / "base")))
    (base / "README.md").write_text("Notes do not change a model.")
    assert run(colours, result, limit=2).plain.n == 2
    tiny_models.save(base)
    with pytest.raises(InputError, match="have changed since"):
        run(colours, result, limit=2)
    base.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="no longer in"):
        run(colours, result, limit=2)


def test_the_folder_keeps_names_as_text_and_paths_to_itself(train, colours, parts, tmp_path):
    data = colours.parent.rename(tmp_path / "a`<b>\n# c")
    folder = train(data / "items.jsonl", media_dir=data, **parts).folder
    assert "`a <b> # c/items`" in (folder / "README.md").read_text()
    assert not [path for path in folder.rglob("*.*") if bytes(tmp_path.parent) in path.read_bytes()]


@pytest.mark.parametrize(("method", "extra"), [("otdd", "ot"), ("ot-entropy", "ot")])
def test_a_missing_extra_gives_the_line_that_installs_it(train, monkeypatch, tmp_path, method, extra):
    monkeypatch.setattr(environment, "find_spec", lambda module: None)
    with pytest.raises(InputError, match=rf"pip install 'modbias\[{extra}\]'"):
        train(method=method)
    assert not (tmp_path / "model").exists()


def test_stored_results_open_and_print_without_torch(train, colours, encoder, python, tmp_path):
    train(steps=1)
    modbias.conflicts(colours, out=tmp_path / "pairs", encoder=encoder, progress=False)
    script = "import sys, modbias\nprint(modbias.TrainedModel.open('model'), modbias.ConflictSet.open('pairs'))\n"
    done = python(script + "assert 'torch' not in sys.modules")
    assert done.returncode == 0, done.stderr
    assert "Model card:" in done.stdout and "Data card:" in done.stdout
