import pytest
import torch
from safetensors.torch import load_file
from transformers import BertTokenizer, LxmertConfig, LxmertForPreTraining

from modbias import InputError, vqa
from modbias.vqa.task import VqaTask


def test_selection_keeps_the_best_epoch_on_validation(shapes, train, monkeypatch):
    scores, seen = iter([1, 3, 3, 2]), []
    monkeypatch.setattr(
        VqaTask, "validate", lambda self: seen.append(self.model.model.output.bias.clone()) or (next(scores), {})
    )
    run = train(shapes, epochs=4, select="validation")
    assert torch.equal(load_file(run.folder / "model/model.safetensors")["model.output.bias"], seen[1])
    assert "a little high" in repr(run)


def test_hint_fine_tunes_at_a_low_rate(shapes, train, monkeypatch):
    rates, step = [], torch.optim.Adamax.step
    monkeypatch.setattr(
        torch.optim.Adamax, "step", lambda self, *_: rates.append(self.param_groups[0]["lr"]) or step(self)
    )
    train(shapes, method="hint", preset="paper", epochs=4)
    assert rates == pytest.approx([1e-3, 1e-3, 1e-3, 2e-5])


def test_glove_starts_the_words(shapes, tmp_path, train):
    (tmp_path / "glove.txt").write_text("2 3\nthe 0 0 1\n. . . 1 1 1\ncircle 0.5 -1 2\r\n")
    classifier = vqa.Classifier(train(shapes, glove=tmp_path / "glove.txt", learning_rate=1e-9).folder)
    vector = classifier.network.model.backbone.reader.embedding.weight[classifier.tokenizer.token_to_id("circle")]
    assert vector.tolist() == pytest.approx([0.5, -1, 2])
    (tmp_path / "glove.txt").write_text("the 0 0 1\ncircle 0.5 -")
    with pytest.raises(InputError, match="line 2 is not a word and 3 numbers"):
        train(shapes, "cut", glove=tmp_path / "glove.txt")


def test_lxmert_starts_from_saved_weights_and_outlives_them(shapes, tmp_path, train):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "is", "there", "a", "star", "##s", "?"]
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "visual_feat_dim": 192}
    saved = LxmertForPreTraining(LxmertConfig(vocab_size=11, l_layers=2, r_layers=1, x_layers=1, **sizes))
    saved.save_pretrained(tmp_path / "lxmert")
    BertTokenizer({word: n for n, word in enumerate(vocabulary)}).save_pretrained(tmp_path / "lxmert")
    run = train(shapes, backbone="lxmert", method="css+cod", lxmert=str(tmp_path / "lxmert"))
    (tmp_path / "lxmert/model.safetensors").unlink()
    classifier = vqa.Classifier(run.folder)
    tuned, start = (each.pooler.dense.weight for each in (classifier.network.model.backbone.lxmert, saved.lxmert))
    assert 0 < (tuned - start).abs().max() < 1e-3
    assert classifier.tokenizer.encode("Stars?").ids[:5] == [2, 8, 9, 10, 3]
    assert classifier.ask(shapes / "images/1.png", "Is there a star?").answer in classifier.config.answers
    with pytest.raises(InputError, match="LXMERT's weights did not load"):
        train(shapes, "other", backbone="lxmert", lxmert=str(tmp_path / "lxmert"))
