import pytest
import transformers as hf

from modbias.models.hf.chat import ChatProcessor
from modbias.models.hf.resolution import resolution
from tests import tiny_models as tiny


@pytest.mark.parametrize(
    ("build", "side"),
    [
        (tiny.llava, 32),
        (tiny.qwen, 112),
        (tiny.gemma, 32),
        (tiny.smolvlm, 32),
        (tiny.llama_vision, 64),  # two tiles each way
        (tiny.video_llava, 32),
        (tiny.video_llama, 112),
        (tiny.lfm, 32),
        (tiny.qwen_deep, 48),
        (tiny.blip, 32),
    ],
)
def test_pictures(build, side):
    _, processor = build()
    assert resolution(processor, ChatProcessor(processor, False, "grid").options, "grid") == side


@pytest.mark.parametrize(("build", "side"), [(tiny.qwen, 112), (tiny.smolvlm, 32), (tiny.video_llava, 32)])
@pytest.mark.parametrize("frames", [3, 8])
def test_video(build, side, frames):
    assert resolution(build()[1], {}, "video", frames) == side


def test_frames_can_share_a_budget_of_pixels():
    _, processor = tiny.video_llama()
    assert [resolution(processor, {}, "video", frames) for frames in (4, 16)] == [56, 28]


def test_a_processor_that_keeps_the_picture_has_no_limit():
    _, processor = tiny.qwen()
    processor.image_processor = hf.Qwen2VLImageProcessor(min_pixels=56**2, max_pixels=2048**2)
    assert resolution(processor, {}, "frames") is None


def test_tiles_lift_the_limit():
    _, processor = tiny.smolvlm()
    processor.image_processor = hf.SmolVLMImageProcessor(
        size={"longest_edge": 1024}, max_image_size={"longest_edge": 512}
    )
    options = [ChatProcessor(processor, full, "grid").options for full in (False, True)]
    assert [resolution(processor, each, "grid") for each in options] == [512, None]
