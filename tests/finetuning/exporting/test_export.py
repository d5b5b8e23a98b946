"""An export answers as its adapter does, says nothing of the machine, and replaces nothing."""

import errno
import json
import re
import shutil

import openai
import pytest
import torch
import transformers as hf
from click.testing import CliRunner
from peft import LoraModel
from PIL import Image
from safetensors.torch import load_file
from transformers.image_utils import load_image

import modbias
from modbias import InputError, ModelError
from modbias.cli import cli
from modbias.finetuning.exporting import export as exporting
from modbias.finetuning.exporting import merging
from modbias.finetuning.exporting.record import new_folder
from modbias.models.prompts import write_prompt
from modbias.reporting.html import data_url
from tests import tiny_models
from tests.finetuning.exporting.conftest import RECIPE
from tests.finetuning.helpers import probs
from tests.servers import transformers_serve

QUESTION, CAPTION = "What is this about?", "A man chops onions."
TOKENS = 32


@pytest.fixture(autouse=True)
def short_replies(monkeypatch):
    monkeypatch.setattr("modbias.models.hf.generation.MAX_TOKENS", TOKENS)


def said(model, picture, **options):
    return modbias.ask(picture, QUESTION, caption=CAPTION, model=model, progress=False, **options)


def words_of(model, picture):
    """The reply in words, without the mark of one that was cut."""
    return said(model, picture).answer.removesuffix(" …").split()


def card_of(exported):
    return (exported.folder / "README.md").read_text(encoding="utf-8")


def edit_json(file, edit):
    settings = json.loads(file.read_text())
    edit(settings)
    file.write_text(json.dumps(settings))


@pytest.fixture
def picture(tmp_path):
    """Large enough for the card's example to shrink it, as modbias does."""
    Image.radial_gradient("L").resize((1200, 900)).convert("RGB").save(tmp_path / "picture.jpg")
    return tmp_path / "picture.jpg"


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("smolvlm", {}),
        ("smolvlm", {"full_resolution": True}),
        ("qwen", {"layout": "video"}),
        ("gemma4", {}),
        ("mistral", {}),
        ("onevision", {}),
        ("qwen_deep", {}),
        ("llama_vision", {}),
        ("video_llava", {}),  # has no chat template
        ("qwen_hybrid", {}),  # thinks
    ],
)
def test_an_export_has_the_adapters_probabilities(trained, tiny, export, picture, family, options):
    adapter = trained(family, **options)
    exported, asked = export(adapter), {"option": ["red", "blue"], **options}
    wanted = said(adapter, picture, **asked).probs
    assert said(exported, picture, **asked).probs == pytest.approx(wanted, abs=1e-5)
    assert said(tiny(family), picture, **asked).probs != pytest.approx(wanted, abs=1e-4)
    assert exported.record.gap < 1e-4 and exported == modbias.ExportedModel.open(exported.folder)


def test_the_processor_gives_the_image_tokens_of_training(trained, tiny, export, picture):
    def image_tokens(folder):
        processor = hf.AutoProcessor.from_pretrained(folder)
        return processor(text="<image>", images=Image.open(picture))["input_ids"][0].count(processor.image_token_id)

    assert (image_tokens(tiny("smolvlm")), image_tokens(export(trained()).folder)) == (20, 4)


def test_the_template_keeps_a_model_from_thinking(trained, tiny, export):
    chat = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
    stock, saved = (
        hf.AutoProcessor.from_pretrained(folder).apply_chat_template(chat, add_generation_prompt=True)
        for folder in (tiny("qwen_hybrid"), export(trained("qwen_hybrid")).folder)
    )
    assert stock.endswith("<think>") and saved.endswith("<think></think>")


def test_an_assembled_model_is_exported(seen_data, parts, export, picture, tmp_path):
    adapter = modbias.train(seen_data, out=tmp_path / "assembled", **parts, **RECIPE)
    wanted, exported = said(adapter, picture).answer, export(adapter)
    shutil.rmtree(adapter.folder)
    assert said(exported, picture).answer == wanted


def test_the_cards_example_gives_the_adapters_answer_without_modbias(trained, tiny, export, picture, python):
    (example,) = re.findall(r"```python\n(.*?)```", card_of(export(trained())), re.DOTALL)
    assert repr(write_prompt(CAPTION, QUESTION, ("cooking", "sport")).text) in example
    in_words = f"prompt = {write_prompt(CAPTION, QUESTION, ()).text!r}"
    example = re.sub(r"(?m)^prompt = .*", lambda _: in_words, example.replace("THIS_FOLDER", "shipped"))
    example = example.replace("return_full_text", f"max_new_tokens={TOKENS}, return_full_text")
    done = python(f"import sys\nsys.modules['modbias'] = sys.modules['peft'] = None\n{example}")
    assert done.returncode == 0, done.stderr
    wanted, untrained = (words_of(model, picture) for model in (trained(), tiny("smolvlm")))
    assert done.stdout.split() == wanted != untrained


@pytest.mark.slow
def test_transformers_serve_gives_the_adapters_answer(trained, export, picture, tmp_path):
    url = data_url(Image.open(picture).resize((640, 480)))
    content = [{"type": "image_url", "image_url": {"url": url}}]
    content += [{"type": "text", "text": write_prompt(CAPTION, QUESTION, ()).text}]
    with transformers_serve(folder := export(trained()).folder, tmp_path) as address:
        reply = openai.OpenAI(base_url=address, api_key="none").chat.completions.create(
            model=str(folder), messages=[{"role": "user", "content": content}], max_tokens=TOKENS
        )
    assert reply.choices[0].message.content.split() == words_of(trained(), load_image(url)) != []


def test_an_audit_of_an_export_is_the_adapters_and_knows_what_was_trained_on(trained, export, seen_data, run, tmp_path):
    adapter = run(seen_data, trained(), attack="caption", out=tmp_path / "adapter")
    merged = run(seen_data, export(trained()), attack="caption")
    torch.testing.assert_close(probs(merged), probs(adapter), atol=1e-4, rtol=0)
    assert merged.run.data.trained_on == 8 and merged.run.model["training"] == adapter.run.model["training"]


def test_training_on_from_an_export_remembers_its_items(trained, export, seen_data, train, run):
    again = train(model=export(trained()), **RECIPE)
    assert run(seen_data, again, attack="caption", limit=4).run.data.trained_on == 4


def test_the_card_has_the_figures_of_training_and_of_an_audit(trained, export, seen_data, run):
    audit = run(seen_data, trained(), attack="caption", limit=4)
    card, caption = card_of(export(trained(), audit=audit)), audit.plain.attacks["caption"]
    (row,) = re.findall(r"(?m)^\| caption \| (.*) \|$", card)
    assert row.split(" | ")[:4] == ["4", *(f"{x.value:.0%}" for x in (caption.blind, caption.alone, caption.accuracy))]
    assert "Warning: the model was trained on 4 of these 4 items" in card
    assert (trained() / "README.md").read_text(encoding="utf-8").partition("## Training")[2] in card
    assert "PeftModel" not in card and "&#" not in card


def test_an_audit_of_other_weights_is_refused(trained, tiny, export, seen_data, run, tmp_path):
    for model in (tiny("smolvlm"), trained(full_resolution=True)):
        with pytest.raises(InputError, match="is not an audit of the weights"):
            export(trained(), audit=run(seen_data, model, attack="caption", limit=2).folder)
    with pytest.raises(InputError, match="not a finished run"):
        export(trained(), audit=tmp_path)


def test_an_export_holds_no_path_and_does_not_sample(seen_data, export, run, tmp_path):
    base = tiny_models.save(tmp_path / "private" / "base")
    edit_json(base / "config.json", lambda config: config["text_config"].update(_name_or_path=str(base)))
    edit_json(base / "tokenizer_config.json", lambda config: config.update(merges_path=str(base / "merges.txt")))
    edit_json(base / "generation_config.json", lambda config: config.update(do_sample=True, temperature=0.7, top_k=9))
    adapter = modbias.train(seen_data, out=base.with_name("fixed"), model=base, media_dir=seen_data.parent, **RECIPE)
    edit_json(adapter.folder / "training.json", lambda record: record["settings"].update(where={"file": str(base)}))
    folder = export(adapter, audit=run(seen_data, adapter, attack="caption", limit=2)).folder
    for file in folder.iterdir():
        assert tmp_path.parent.name.encode() not in file.read_bytes(), file.name
    assert {file.stat().st_mode for file in folder.iterdir()} == {(folder / "README.md").stat().st_mode}
    assert hf.GenerationConfig.from_pretrained(folder).do_sample is False


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_holds_a_large_update(trained, export, dtype):
    exported = export(trained(), dtype=dtype)
    saved = load_file(exported.folder / "model.safetensors").values()
    loaded = hf.AutoModelForImageTextToText.from_pretrained(exported.folder).parameters()
    assert {each.dtype for each in (*saved, *loaded)} == {getattr(torch, dtype)}
    assert exported.record.kept[dtype] > 0.99 and exported.record.gap > 0


def test_half_precision_is_refused_where_it_rounds_the_update_away(seen_data, export, tmp_path):
    model, processor = tiny_models.llava()
    for part in (model.bfloat16(), processor):  # as most models are published
        part.save_pretrained(tmp_path / "base")
    gentle = RECIPE | {"learning_rate": 1e-4}
    small = modbias.train(seen_data, out=tmp_path / "small", model=tmp_path / "base", **gentle)
    with pytest.raises(InputError, match="Rounding to bfloat16 would keep only"):
        export(small, dtype="bfloat16")
    exported = export(small)
    before, after = (load_file(each / "model.safetensors") for each in (tmp_path / "base", exported.folder))
    before, after = (torch.cat([each[name].flatten().float() for name in before]) for each in (before, after))
    kept = (after.bfloat16() - before) @ (after - before) / (after - before).square().sum()
    assert exported.record.kept["bfloat16"] == pytest.approx(kept.item(), abs=1e-3) and kept < 0.5


@pytest.mark.parametrize(
    ("owner", "name", "fault", "message"),
    [
        (merging, "_as_in_training", lambda chat: chat.processor, "does not prepare prompts as in training"),
        (LoraModel, "merge_and_unload", lambda self: self.unload(), "differ from the"),
    ],
)
def test_an_export_that_differs_is_not_kept(trained, export, tmp_path, monkeypatch, owner, name, fault, message):
    adapter = trained()
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(ModelError, match=message):
        export(adapter)
    assert not any(tmp_path.iterdir())


def test_a_full_disk_leaves_nothing(trained, export, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(exporting, "write_atomically", full)
    with pytest.raises(InputError, match="No space left on device"):
        export(trained())
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("fusion", ["ivtp", "cross-attention"])
def test_a_fusion_is_pointed_to_serve(trained, tmp_path, fusion):
    adapter = trained("llava", fusion=fusion)
    with pytest.raises(InputError, match=f"{fusion} fusion .* modbias serve --model {re.escape(str(adapter))}$"):
        modbias.export(adapter, out=tmp_path / "shipped")
    assert not any(tmp_path.iterdir())


def test_a_quantised_base_is_pointed_to_serve(trained, export, monkeypatch):
    adapter, quantised = trained(), {"quantization_config": {"quant_method": "bitsandbytes"}}
    monkeypatch.setattr(hf.PreTrainedConfig, "get_config_dict", lambda *_, **__: (quantised, {}))
    with pytest.raises(InputError, match=r"is quantised.* modbias serve"):
        export(adapter)


def test_only_a_trained_model_is_exported(trained, tiny, export, tmp_path):
    done = CliRunner().invoke(cli, ["export", str(trained()), "--out", str(tmp_path / "first")], catch_exceptions=False)
    assert done.stdout.endswith(f"Next: transformers serve {tmp_path / 'first'}\n")
    for model, message in ((tiny(), "is not a model from modbias train"), (tmp_path / "first", "is exported already")):
        with pytest.raises(InputError, match=message):
            export(model)


def test_a_folder_that_holds_anything_is_left_alone(tmp_path, monkeypatch):
    (notes := tmp_path / "README.md").write_text("mine")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for out, message in ((tmp_path, "replaces nothing"), (notes, "replaces nothing"), (tmp_path / "here", "in use")):
        with pytest.raises(InputError, match=message), new_folder(out):
            pass
    with pytest.raises(InputError, match="Cannot write"), new_folder(tmp_path / "late") as draft:
        draft.mkdir()
        shutil.copytree(tmp_path / "here", tmp_path / "late" / "made meanwhile")
    assert notes.read_text() == "mine" and (tmp_path / "late" / "made meanwhile").exists()


def test_a_folder_appears_only_at_the_end_and_without_a_killed_runs_files(tmp_path):
    (out := tmp_path / "out").mkdir()
    with new_folder(out) as draft:
        draft.mkdir()
        (draft / "half").touch()
        shutil.copytree(draft.parent, tmp_path / "as killed")
        with pytest.raises(InputError, match="Another export"), new_folder(out):
            pass
        assert not any(out.iterdir())
    (out / "half").unlink()
    (tmp_path / "as killed").rename(draft.parent)
    with new_folder(out) as draft:
        draft.mkdir()
        (draft / "whole").touch()
    assert sorted(tmp_path.rglob("*")) == [out, out / "whole"]
