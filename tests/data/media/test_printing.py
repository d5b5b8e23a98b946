import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from modbias.data.media import printing
from modbias.data.media.frames import Media, Shape, grid_size
from modbias.data.media.printing import Printed, why_illegible
from modbias.data.media.transforms import MediaRef
from modbias.utils.errors import InputError

GREEN = (0, 160, 0)
CAPTION = "a man in a red jacket is riding a brown horse"
PHOTO, GRID = Shape(1, 640, 480), Shape(1, 1024, 864)
UNASSIGNED = "\U000d0000"


def green(width=640, height=480, cells=1, frames=1):
    return Media((Image.new("RGB", (width, height), GREEN),) * frames, cells=cells)


def covered(media):
    return (np.asarray(media.images[0]) != GREEN).any(axis=-1)


def ink(printed, media):
    """Where the words differ from the blank label."""
    words, blank = (np.asarray(each(media).images[0], int) for each in (printed, replace(printed, blank=True)))
    return abs(words - blank).max(axis=-1)


def runs(flags):
    return int((np.diff(flags.astype(int), prepend=0) == 1).sum())


@pytest.mark.parametrize("seed", range(40))
def test_both_answers_and_the_blank_cover_the_same_small_part_of_each_frame(seed):
    draw = random.Random(seed)
    cells, width, height = draw.choice((1, 1, 3, 6, 8)), draw.randint(90, 300), draw.randint(90, 300)
    rows, columns = grid_size(cells)
    media = green(width * columns, height * rows, cells)
    label, rival = draw.sample(["2", "dog", "crème brûlée", "собака", "playing table tennis", CAPTION], 2)
    wrong = Printed(rival, seed, beside=label)
    shown = [each(media) for each in (wrong, Printed(label, seed, beside=rival), replace(wrong, blank=True))]
    assert len({each.digest() for each in shown}) == 3
    assert all((covered(each) == covered(shown[0])).all() for each in shown)
    frames = covered(shown[0]).reshape(rows, height, columns, width).swapaxes(1, 2).reshape(-1, height, width)
    assert 0 < frames[0].mean() <= 0.25
    assert (frames[:cells] == frames[0]).all() and not frames[cells:].any()


def test_every_frame_of_a_video_gets_the_same_label_and_the_clip_is_left_alone():
    clip = replace(green(frames=3), seconds=2.5)
    shown = Printed("dog", 0)(clip)
    assert shown.shape == clip.shape and len({image.tobytes() for image in shown.images}) == 1
    assert covered(shown).any() and not covered(clip).any()


def test_the_seed_alone_decides_place_and_size():
    boxes = [Image.fromarray(covered(Printed("dog", seed)(green()))).getbbox() for seed in (*range(20), 0)]
    assert boxes[0] == boxes[-1] and len(set(boxes)) == 20
    assert len({right - left for left, _, right, _ in boxes}) > 10
    assert {top < 240 for _, top, _, _ in boxes} == {True, False}
    assert not any(top < 240 < bottom for _, top, _, bottom in boxes)


@pytest.mark.parametrize("words", ["j", "ỆÅ gjpq", "W" * 30, CAPTION])
def test_letters_stand_out_and_stay_inside_the_label(words):
    for seed in range(8):
        printed = Printed(words, seed)
        letters = ink(printed, green())
        inner = np.array(Image.fromarray(letters > 60).getbbox())
        outer = np.array(Image.fromarray(covered(printed(green()))).getbbox())
        assert letters.max() > 180 and ((inner - outer) * [1, 1, -1, -1] >= 2).all()


@pytest.mark.parametrize(("words", "lines"), [("ONE TWO", 1), ("ONE\nTWO", 1), (" ".join(["MOON"] * 30), 3)])
def test_only_long_texts_wrap(words, lines):
    assert runs((ink(Printed(words, 1), green()) > 100).any(axis=1)) == lines


def test_spellings_that_look_alike_are_drawn_alike():
    plain, marked = Printed("café noir", 0), Printed("\ufeffca\xadfe\u0301\t noir ", 0)
    assert plain(green()) == marked(green())


def test_wrapping_keeps_words_whole_unless_the_script_has_no_spaces():
    assert printing._wrap("an extraordinarily big dog", 3) == ("an", "extraordinarily", "big dog")
    assert printing._wrap("两只狗在草地上跑步", 3) == ("两只狗", "在草地", "上跑步")


@pytest.mark.parametrize(
    ("width", "height", "cells", "words"),
    [(640, 360, 1, CAPTION), (360, 640, 1, CAPTION), (640, 720, 6, "cooking"), (1024, 864, 6, "cooking")],
)
def test_a_centre_crop_keeps_the_label(width, height, cells, words):
    side = min(width, height)
    top, left = (height - side) // 2, (width - side) // 2
    for seed in range(10):
        label = covered(Printed(words, seed)(green(width, height, cells)))
        assert label[top : top + side, left : left + side].sum() == label.sum()


def test_the_cache_key_covers_the_font(monkeypatch):
    media, find_font = MediaRef.of(green()), printing.find_font
    before = media.then(Printed("dog", 0)).key
    assert media.then(Printed("dog", 0)).key == before
    monkeypatch.setattr(printing, "find_font", lambda *args: replace(find_font(*args), digest="another"))
    assert media.then(Printed("dog", 0)).key != before


@pytest.mark.parametrize(
    ("words", "shape", "cells"),
    [
        ("playing basketball", GRID, 6),
        ("sports and actions", Shape(1, 596, 672), 6),
        ("dog", Shape(1, 96, 96), 1),
        (CAPTION, PHOTO, 1),
        (CAPTION, Shape(1, 224, 224), 1),
    ],
)
def test_ordinary_answers_are_legible_in_every_style(words, shape, cells):
    assert {why_illegible(Printed(words, seed), shape, cells, 512) for seed in range(200)} == {None}


@pytest.mark.parametrize(
    ("printed", "shape", "resolution", "reason"),
    [
        (Printed(CAPTION * 6, 0), PHOTO, 512, "too long"),
        (Printed("dog", 0, beside=CAPTION * 6), PHOTO, 512, "too long"),
        (Printed(CAPTION * 1000, 0), PHOTO, None, "too long"),
        (Printed("dog", 0), PHOTO, 64, "the model sees the picture too small"),
        (Printed("dog", 0), Shape(1, 32, 32), 512, "the picture is too small"),
        (Printed("dog", 0), Shape(1, 1024, 11), None, "the picture is too small"),
        (Printed(" \N{ZERO WIDTH SPACE}", 0, beside="dog"), PHOTO, 512, "no words"),
        (Printed("dog", 0, beside=UNASSIGNED), PHOTO, 512, "no font has U+D0000: install"),
    ],
)
def test_illegible_words_get_a_reason(printed, shape, resolution, reason):
    assert reason in why_illegible(printed, shape, 1, resolution)


def test_words_without_a_font_are_never_drawn_as_boxes():
    with pytest.raises(InputError, match="no font"):
        Printed(UNASSIGNED, 0)(green())


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (1024, 11)])
def test_tiny_pictures_keep_their_shape(size):
    assert Printed(CAPTION, 0)(green(*size)).shape == green(*size).shape
