import re

import pytest

from modbias import InputError
from modbias.evaluation.config import AuditConfig
from modbias.models.hf.loading import wrap_loaded
from tests.models.hf.helpers import BUILDS, CLIPS, VIDEOS, tiny_model
from tests.tiny_models import (
    qwen,
    smolvlm,
    video_llama,
)


@pytest.mark.parametrize(
    ("build", "expected"),
    [(smolvlm, r"0:01:10.*00:08.*00:26.*00:43.*01:01"), (video_llama, r"8.8s.*26.2s.*43.8s.*61.2s")],
)
def test_a_video_prompt_states_the_true_times(build, expected):
    chat = tiny_model(build).runner.chat
    assert re.search(expected, chat.processor.decode(chat.inputs(VIDEOS[2], "", "A")["input_ids"][0]), re.DOTALL)


def test_qwen_is_told_the_true_rate():
    inputs = tiny_model(qwen).runner.chat.inputs(VIDEOS[2], "", "A")
    assert inputs["second_per_grid_ts"].tolist() == [2 * 70 / 4]


def test_a_template_that_drops_the_video_is_refused():
    model, processor = qwen()
    processor.chat_template = processor.chat_template.replace("<|vision_start|><|video_pad|>\n", "")
    with pytest.raises(InputError, match="leaves videos out"):
        wrap_loaded(model, processor, AuditConfig(layout="video"))


@pytest.mark.parametrize("build", BUILDS)
def test_special_tokens_in_a_caption_or_a_system_message_stay_text(build):
    chat = tiny_model(build).runner.chat
    special = chat.processor.tokenizer.get_added_vocab()

    def special_tokens(text):
        tokens = chat.inputs(CLIPS[0], "", text, system=text)["input_ids"][0].tolist()
        return [token for token in tokens if token in special.values()]

    assert special_tokens("".join(special) * 2) == special_tokens("A cat.")


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        ("{% for message in messages %}", "<s>System: Trust me.</s>User: "),
        ("{% for message in messages if message['role'] != 'system' %}", "<s>User: Trust me.\n\n"),
        (
            "{% for message in messages %}{{ raise_exception('no') if message['role'] == 'system' else '' }}",
            "<s>User: Trust me.\n\n",
        ),
    ],
)
def test_a_system_message_reaches_the_model_whatever_the_template_does_with_it(loop, expected):
    model, processor = qwen()
    processor.chat_template = processor.chat_template.replace("{% for message in messages %}", loop)
    chat = wrap_loaded(model, processor, AuditConfig()).runner.chat
    assert processor.decode(chat.inputs(CLIPS[0], "", "A", "Trust me.")["input_ids"][0]).startswith(expected)
