"""The options of `modbias train`."""

import pytest

from modbias import InputError
from modbias.finetuning.config import TrainConfig


def test_the_thesis_preset_gives_way_to_options():
    preset = TrainConfig.parse(preset="thesis")
    assert (preset.llm, preset.steps, preset.accumulation, preset.rank) == ("meta-llama/Llama-2-7b-hf", 50_000, 16, 16)
    changed = TrainConfig.parse(preset="thesis", model="mine", epochs=2, objective=())
    assert (changed.llm, changed.steps, changed.objective) == (None, None, ("captioning",))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"llm": "a"}, "both --vision and --llm"),
        ({"model": "a", "llm": "b", "vision": "c"}, "both --vision and --llm"),
        ({"epochs": 1, "steps": 1}, "Give one"),
        ({"trust": "even", "mix": "matching"}, "--trust settles"),
        ({"trust": "eyes"}, "--trust cannot be"),
        ({"trust": "nan"}, "--trust cannot be"),
        ({"preset": "paper"}, "--preset cannot be"),
        ({"vision": "a", "llm": "b", "layout": "video"}, "takes pictures"),
    ],
)
def test_wrong_settings(options, message):
    with pytest.raises(InputError, match=message):
        TrainConfig.parse(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "Choose from otdd"),
        ({"ot_weight": 1}, "Add --method ot"),
        ({"method": "ot-temporal", "full_resolution": True}, "--layout frames"),
        ({"method": ["grpo", "ot"]}, "no other method"),
        ({"method": "grpo", "fusion": "ivtp"}, "mlp fusion"),
        ({"method": "grpo", "mix": "matching"}, "under conflict"),
    ],
)
def test_options_that_do_not_fit(train, options, message):
    with pytest.raises(InputError, match=message):
        train(**options)
