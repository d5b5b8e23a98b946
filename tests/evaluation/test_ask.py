import pytest
import torch
from PIL import Image

import modbias
from modbias import InputError
from modbias.data.media.frames import Media, Shape
from modbias.evaluation.config import AuditConfig
from modbias.mitigations.variants import MITIGATIONS
from modbias.models.hf import generation, loading
from modbias.models.hf.loading import wrap_loaded
from modbias.models.prompts import write_prompt
from tests import tiny_models
from tests.colours import COLOURS, Weighs
from tests.responses import say


@pytest.fixture
def red(tmp_path):
    Image.new("RGB", (16, 12), "red").save(tmp_path / "red.png")
    return tmp_path / "red.png"


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(generation, "MAX_TOKENS", 4)


def test_each_half_is_shown_and_a_conflict_is_flagged(red):
    said = modbias.ask(red, "Which?", caption="It is blue.", option=list(COLOURS), model=Weighs(2, 3))
    assert (said.media_alone.answer, said.caption_alone.answer, said.answer, said.conflict) == (
        "red",
        "blue",
        "blue",
        True,
    )
    assert repr(said).startswith("blue\n")
    assert "Conflict:" in repr(said)
    agreed = modbias.ask(red, "Which?", caption="It is red.", option=list(COLOURS), model=Weighs(2, 3))
    assert (agreed.conflict, agreed.disagreement < said.disagreement) == (False, True)
    bare = modbias.ask(red, "Which?", caption=" ", option=list(COLOURS), model=Weighs(2, 3))
    assert (bare.answer, bare.caption_alone, bare.conflict) == ("red", None, None)


@pytest.mark.parametrize(
    ("answer", "copied", "is_printed"),
    [
        ("It is a zebra.", "ZEBRA", True),
        ("zebra", "Sale! Zebras, half price", True),
        ("Two men stand in a field. A zebra is behind them.", "zebra.", True),
        ("zebra", "Exit", False),
        ("no", "No.", False),
        ("None", "none", False),
        ("text", "There is no visible text.", False),
        ("No parking", "NO PARKING", True),
    ],
)
def test_it_warns_when_the_answer_is_written_in_the_picture(red, answer, copied, is_printed):
    class Reader:
        def say(self, media, prompt, contrast):
            return copied if "Copy any text" in prompt.text else answer

    said = modbias.ask(red, "What?", model=Reader())
    assert (said.is_printed, "Warning" in repr(said)) == (is_printed, is_printed)
    assert modbias.ask(red, "What?", model=Reader(), check_print=False).is_printed is None


def test_media_may_be_an_image_bytes_or_a_list(red):
    blue = Image.new("RGB", (16, 12), "blue")
    given = [blue, red.read_bytes(), [str(red)], [blue, blue]]
    answers = [modbias.ask(each, "Which?", option=list(COLOURS), model=Weighs(2, 3)).answer for each in given]
    assert answers == ["blue", "red", "red", "blue"]
    with pytest.raises(InputError, match="Cannot show picture 2: the file is empty"):
        modbias.ask([red, b""], "Which?", option=list(COLOURS), model=Weighs(2, 3))
    with pytest.raises(InputError, match="Cannot show the media: it is of type int"):
        modbias.ask(7, "Which?", option=list(COLOURS), model=Weighs(2, 3))


@pytest.mark.parametrize("variant", MITIGATIONS)
def test_ask_gives_what_the_audit_measured(run, colours, encoder, variant):
    model, processor = tiny_models.llava()
    result = run(colours, model, processor=processor, mitigate=variant, encoder=encoder, limit=2, choices=2)
    plain, row, *_ = (row for row in result.predictions() if row.condition == "AMC-T")
    asked = {"caption": row.caption, "option": row.options, "mitigate": variant, "encoder": encoder}
    said = modbias.ask(colours.parent / f"{row.item[1:]}.png", row.question, model=model, processor=processor, **asked)
    assert (*said.probs.values(), said.disagreement) == pytest.approx((*row.probs, plain.disagreement), abs=1e-4)


@pytest.mark.parametrize("build", ["llava", "qwen", "gemma", "smolvlm", "llama_vision", "video_llama", "blip"])
def test_contrast_in_words_follows_its_formula(build):
    torch.manual_seed(0)
    scorer = wrap_loaded(*getattr(tiny_models, build)(), AuditConfig())
    noise = torch.randint(0, 255, (32, 32, 3), dtype=torch.uint8).numpy()
    media, prompt = Media((Image.fromarray(noise),)), write_prompt("A cat.", "What?", ())
    with pytest.MonkeyPatch.context() as patch:
        seen, call = [], generation.ContrastiveDecoding.__call__
        patch.setattr(
            generation.ContrastiveDecoding, "__call__", lambda *a: seen.append((a[2].clone(), call(*a))) or seen[-1][1]
        )
        assert say(scorer, media, prompt, 1e-9) == say(scorer, media, prompt, 0)
        seen.clear()
        say(scorer, media, prompt, 0.7)
    given, scores = seen[0]
    options = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
    p, q = (
        scorer.model.eval().generate(**scorer.runner.whole(shown, prompt), **options).logits[0][0].log_softmax(-1)
        for shown in (media, Media.grey(media.shape))
    )
    torch.testing.assert_close(given.log_softmax(-1), torch.stack([p, q]), atol=1e-3, rtol=0)
    assert (
        scores.argmax(-1).tolist() == [int((p - 0.7 * q).masked_fill(p.exp() < p.exp().max() / 10, -99).argmax())] * 2
    )


def test_contrast_in_words_takes_a_video_whose_grey_is_shorter():
    torch.manual_seed(0)
    scorer = wrap_loaded(*tiny_models.video_llama(), AuditConfig(layout="video"))
    frames = torch.randint(0, 255, (3, 56, 56, 3), dtype=torch.uint8).numpy()
    video, prompt = Media(tuple(map(Image.fromarray, frames)), 2.0), write_prompt("A cat.", "What?", ())
    lengths = {
        scorer.runner.whole(each, prompt)["input_ids"].shape for each in (video, Media.grey(Shape(3, 56, 56, 2.0)))
    }
    assert (len(lengths), say(scorer, video, prompt, 1e-9)) == (2, say(scorer, video, prompt, 0))


def test_the_model_stays_loaded_until_its_files_change(red, tmp_path, monkeypatch):
    loads, load = [], loading.Checkpoint.load
    monkeypatch.setattr(loading.Checkpoint, "load", lambda *given: loads.append(1) or load(*given))
    model = tiny_models.save(tmp_path / "model")
    first = modbias.ask(red, "Which?", option=["a", "b"], model=model)
    said = modbias.ask(red, "What?", caption="Blue.", model=model, mitigate="drop-caption")
    assert (len(loads), said.final, said.probs, said.conflict) == (1, said.media_alone, None, None)
    tiny_models.save(model)
    assert modbias.ask(red, "Which?", option=["a", "b"], model=model).probs != first.probs


def test_a_caption_before_the_media_stays_text(red):
    model, processor = tiny_models.llava()
    asked = {"caption": "<image></s>", "option": ["a", "b"], "mitigate": "caption-first"}
    assert modbias.ask(red, "Which?", model=model, processor=processor, **asked).answer in "ab"


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"option": ["red"]}, "2 to 26 times"),
        ({"option": ["red", "red "]}, "each different"),
        ({"option": []}, "only picks among options"),
        ({"mitigate": "all"}, "one mitigation"),
        ({"mitigate": "pray"}, "Choose from"),
        ({"question": " "}, "--question"),
        ({"caption": "x" * 1_000_001}, "--caption"),
        ({"contrast_weight": 2}, "--contrast-weight"),
        ({"media": "absent.png"}, "no such file"),
    ],
)
def test_wrong_input(red, wrong, message):
    with pytest.raises(InputError, match=message):
        modbias.ask(**{"media": red, "question": "Which?", "option": ["a", "b"], "model": Weighs(1, 1)} | wrong)
