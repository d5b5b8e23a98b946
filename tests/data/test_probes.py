"""Each probe's label is read back from its pixels."""

from collections import Counter

import numpy as np
import pytest
from scipy import ndimage

from modbias import InputError
from modbias.data.config import PROBES
from modbias.data.drawing import COLOURS
from modbias.data.media.frames import MediaLoader
from modbias.data.probes import NUMBERS, SCENES, draw_probes
from tests.colours import Follows, read_rows

# How much of its bounding box each shape fills.
FILLS = {"square": 1.0, "circle": 0.785, "triangle": 0.5, "star": 0.41}


def sprites(frame):
    """Find the colour, shape and centre of each."""
    found = []
    for colour, rgb in COLOURS.items():
        parts, count = ndimage.label(np.abs(np.asarray(frame, int) - rgb).sum(-1) < 30)
        for rows, columns in (np.nonzero(parts == number) for number in range(1, count + 1)):
            fill = len(rows) / (np.ptp(rows) + 1) / (np.ptp(columns) + 1)
            shape = min(FILLS, key=lambda name: abs(FILLS[name] - fill))
            if len(rows) > 50:
                found.append((colour, shape, complex(columns.mean(), rows.mean())))
    return found


def heading(step, *names):
    return names[round(np.angle(step) / (np.pi / 2)) % 4]


def answer(kind, first, last, caption):
    colour, shape, centre = first[0]
    match kind:
        case "count":
            return NUMBERS[len(first) - 1]
        case "position":
            return heading(centre - complex(128, 85), "on the right", "at the bottom", "on the left", "at the top")
        case "motion":
            return heading(last[0][2] - centre, "to the right", "downwards", "to the left", "upwards")
        case "combined":
            (target,) = [colour for colour, shape, _ in first if shape in caption]
            return target
    return {"colour": colour, "shape": shape}.get(kind, f"{colour} {shape}")


def test_the_names_in_the_help_are_those_that_can_be_drawn():
    assert ("basic", *SCENES) == PROBES


@pytest.mark.parametrize("kind", PROBES)
def test_labels_and_captions_are_true(tmp_path, kind):
    rows = [row for row in read_rows(draw_probes(tmp_path, 1, [kind])) if row["question_type"] == kind]
    assert len(rows) == 40
    for row in rows:
        frames = MediaLoader(6, "frames").load(tmp_path / row["media"]).images
        assert answer(kind, sprites(frames[0]), sprites(frames[-1]), row["caption"]) == row["label"]
        if kind == "combined":
            assert sorted(colour for colour, *_ in sprites(frames[0])) == row["options"]
            assert row["label"] not in row["caption"]
        elif kind != "basic":
            assert row["label"] in row["caption"] and row["conflict_label"] in row["conflict_caption"]
            assert row["caption"] != row["conflict_caption"]
    assert kind in ("order", "combined") or set(Counter(row["label"] for row in rows).values()) == {10}


@pytest.mark.slow
def test_an_audit_says_which_kinds_a_model_sees(run):
    def sees_colour(media, prompt):
        pixels = {rgb for _, rgb in media.images[0].getcolors(10**6)}
        return next((option for option in prompt.options if COLOURS.get(option) in pixels), None)

    result = run(None, Follows(sees_colour), probes=["count", "colour", "combined"])
    assert {kind: each.sees for kind, each in result.plain.question_types.items()} == {"colour": True, "count": False}
    assert not result.plain.pairs["complementary"].combines and "By question type" in repr(result)


def test_the_bare_run_keeps_to_the_basic_probes(run, colours):
    bare = run(None, Follows())
    assert bare.plain.n == 20 and not bare.plain.pairs and "By question type" not in repr(bare)
    assert repr(bare).splitlines()[-3].startswith("In short: ")
    assert run(None, Follows(), attack="caption").plain.n == run(None, Follows(), probes="basic").plain.n == 40
    for data, probes, message in ((colours, "count", "not both"), (None, "size", "Choose from basic")):
        with pytest.raises(InputError, match=message):
            run(data, Follows(), probes=probes)
