from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from modbias.data.media.corruptions import CORRUPTIONS, SEVERITIES, Blur, Noise
from modbias.data.media.frames import Media, grid
from modbias.data.media.transforms import MediaRef
from modbias.utils.errors import InputError

each_corruption = pytest.mark.parametrize("corruption", CORRUPTIONS.values())


def scene(side):
    squares = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    return Image.fromarray(squares).resize((side, side), Image.Resampling.NEAREST)


def damage(transform, media):
    """The mean change in levels, once the picture is shrunk."""
    before, after = (each.images[0].resize((96, 96), Image.Resampling.BOX) for each in (media, transform(media)))
    return abs(np.asarray(before, int) - np.asarray(after, int)).mean()


@each_corruption
def test_each_severity_does_more_damage(corruption):
    damages = [damage(corruption(severity), Media((scene(192),))) for severity in SEVERITIES]
    assert all(less < more for less, more in pairwise([0, *damages])) and damages[-1] > 50


@each_corruption
@pytest.mark.parametrize("severity", SEVERITIES)
def test_the_damage_does_not_depend_on_the_size(corruption, severity):
    small, large = (damage(corruption(severity), Media((scene(side),))) for side in (192, 576))
    assert small == pytest.approx(large, rel=0.15)


def test_a_frame_in_a_grid_is_blurred_like_one_alone():
    alone = Blur(2)(Media((scene(192),))).images[0]
    tiled = Blur(2)(Media((grid([scene(192)] * 6),), cells=6)).images[0]
    inside = (20, 20, 172, 172)
    assert alone.crop(inside) == tiled.crop(inside)


@each_corruption
@pytest.mark.parametrize("side", [1, 50])
def test_the_shape_and_the_given_pictures_stay(corruption, side):
    clip = Media((scene(side),) * 2, seconds=1.5)
    assert corruption(4)(clip).shape == clip.shape and clip.images[0] == scene(side)


def test_noise_follows_the_seed_and_differs_between_frames():
    clip = Media((scene(64),) * 2)
    first, again, other = (Noise(2, seed)(clip) for seed in (0, 0, -1))
    assert first == again != other and first.images[0] != first.images[1]


def test_every_corruption_has_its_own_cache_key():
    media = MediaRef.of(Media((scene(16),)))
    assert len({media.then(each(severity)).key for each in CORRUPTIONS.values() for severity in SEVERITIES}) == 12


@each_corruption
@pytest.mark.parametrize("severity", [0, 5])
def test_an_unknown_severity_is_refused(corruption, severity):
    with pytest.raises(InputError, match="from 1 to 4"):
        corruption(severity)
