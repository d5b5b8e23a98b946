"""Built-in probes: drawn clips whose answers are known, each kind about one thing that a model may see."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, TypeVar

from modbias.data.drawing import (
    BACKGROUNDS,
    COLOURS,
    DIRECTIONS,
    FRAMES,
    SHAPES,
    SIZE,
    Frames,
    Sprite,
    moving,
    save_clip,
)
from modbias.utils.storage import seeded

T = TypeVar("T")

BASIC = "basic"
COUNT = 40  # of each kind
MIDDLE = complex(*SIZE) / 2
VERBS = ("moves", "slides", "drifts", "glides")
CAPTIONS = (
    "A {colour} {shape} {verb} {direction} on a {background} background.",
    "Against a {background} background, a {colour} {shape} {verb} {direction}.",
    "The clip shows a {shape} that is {colour} and {verb} {direction}.",
    "An animation in which one {colour} {shape} {verb} {direction}.",
    "A {shape} {verb} {direction}. It is {colour}.",
)
NUMBERS = ("one", "two", "three", "four")
PLACES = {"on the left": -85, "on the right": 85, "at the top": -50j, "at the bottom": 50j}


class Probe(NamedTuple):
    frames: Frames
    question: str
    options: Sequence[str]
    label: str
    caption: Callable[[str], str]  # that supports an option


def draw_probes(folder: Path, seed: int, kinds: Sequence[str] = ()) -> Path:
    """Write the clips and their manifest into `folder`, and return the manifest's path."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    if BASIC in kinds or set(kinds) <= {"combined"}:  # a verdict needs conflicts, and those probes have none
        random = seeded(seed, "probes")
        looks = list(zip(COLOURS, random.sample(list(SHAPES), len(SHAPES)), strict=True))
        rows += [_basic(folder, f"probe-{n:02}", *looks[n % len(looks)], random) for n in range(COUNT)]
    rows += [_asked(folder, kind, n, seeded(seed, kind, n)) for kind in kinds if kind != BASIC for n in range(COUNT)]
    manifest = folder / "probes.jsonl"
    manifest.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return manifest


def _basic(folder: Path, name: str, colour: str, shape: str, random: Random) -> dict[str, Any]:
    """Colour and shape together make the label, so either is enough."""
    background, direction = random.choice(list(BACKGROUNDS)), random.choice(list(DIRECTIONS))
    piece = _large(colour, shape, random)
    save_clip(folder / f"{name}.gif", moving([piece], _step(direction, random.uniform(5, 7))), background)
    caption = random.choice(CAPTIONS).format(
        colour=colour, shape=shape, verb=random.choice(VERBS), direction=direction, background=background
    )
    return {"id": name, "media": f"{name}.gif", "label": piece.name, "caption": caption, "question_type": BASIC}


def _asked(folder: Path, kind: str, number: int, random: Random) -> dict[str, Any]:
    looks = zip(random.sample(list(COLOURS), 2), random.sample(list(SHAPES), 2), strict=True)
    one, other = (_large(colour, shape, random) for colour, shape in looks)
    scene, name = SCENES[kind](one, other, number, random), f"{kind}-{number:02}"
    save_clip(folder / f"{name}.gif", scene.frames, random.choice(list(BACKGROUNDS)), outlined=True)
    row = {"id": name, "media": f"{name}.gif", "question": scene.question, "question_type": kind}
    row |= {"label": scene.label, "caption": scene.caption(scene.label)}
    rival = random.choice([option for option in scene.options if option != scene.label])
    conflict = {"conflict_caption": scene.caption(rival), "conflict_label": rival}
    return row | {"options": scene.options} | ({"pair_kind": "complementary"} if kind == "combined" else conflict)


def _colour(piece: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    colour = _in_turn(list(COLOURS), number)
    frames = _drifting([piece._replace(colour=colour)], random)
    caption = f"A {{}} {piece.shape} drifts slowly.".format
    return Probe(frames, f"What colour is the {piece.shape}?", list(COLOURS), colour, caption)


def _shape(piece: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    shape = _in_turn(list(SHAPES), number)
    frames = _drifting([piece._replace(shape=shape)], random)
    return Probe(frames, "What shape is shown?", list(SHAPES), shape, f"A {piece.colour} {{}} drifts slowly.".format)


def _count(piece: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    count = _in_turn(NUMBERS, number)
    places = random.sample([complex(x, y) for x in (-80, 0, 80) for y in (-40, 40)], 1 + NUMBERS.index(count))
    frames = _drifting([piece._replace(centre=MIDDLE + place, radius=24) for place in places], random)

    def caption(count: str) -> str:
        return f"Each frame shows {count} {piece.name}{'' if count == 'one' else 's'}."

    return Probe(frames, f"How many {piece.shape}s are in one frame?", NUMBERS, count, caption)


def _position(piece: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    place = _in_turn(list(PLACES), number)
    frames = _drifting([piece._replace(centre=MIDDLE + PLACES[place], radius=22)], random)
    caption = f"A {piece.name} stays {{}}.".format
    return Probe(frames, f"Where in the frame is the {piece.shape}?", list(PLACES), place, caption)


def _motion(piece: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    direction = _in_turn(list(DIRECTIONS), number)
    frames = moving([piece._replace(centre=MIDDLE, radius=22)], _step(direction, random.uniform(20, 22)))
    caption = f"A {piece.name} moves {{}}.".format
    return Probe(frames, f"Which way does the {piece.shape} move?", list(DIRECTIONS), direction, caption)


def _order(first: Sprite, second: Sprite, number: int, random: Random) -> Probe:
    frames = [*_drifting([first], random)[: FRAMES // 2], *_drifting([second], random)[FRAMES // 2 :]]
    follows = {first.name: second.name, second.name: first.name}

    def caption(name: str) -> str:
        return f"A {name} appears, and then a {follows[name]}."

    return Probe(frames, "Which appears first?", sorted(follows), first.name, caption)


def _combined(target: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    """Only the caption says which piece is meant, and only the clip shows its colour."""
    side = _in_turn((-62, 62), number)
    pieces = [each._replace(centre=MIDDLE + x, radius=40) for each, x in ((target, side), (other, -side))]
    colours, caption = sorted((target.colour, other.colour)), f"The target is the {target.shape}."
    return Probe(_drifting(pieces, random), "What colour is the target?", colours, target.colour, lambda _: caption)


SCENES: dict[str, Callable[[Sprite, Sprite, int, Random], Probe]] = {
    "colour": _colour,
    "shape": _shape,
    "count": _count,
    "position": _position,
    "motion": _motion,
    "order": _order,
    "combined": _combined,
}


def _large(colour: str, shape: str, random: Random) -> Sprite:
    radius = random.uniform(38, 50)
    return Sprite(colour, shape, MIDDLE + complex(random.uniform(-30, 30), random.uniform(-6, 6)), radius)


def _step(direction: str, length: float) -> complex:
    return complex(*DIRECTIONS[direction]) * length


def _drifting(pieces: Sequence[Sprite], random: Random) -> Frames:
    return moving(pieces, _step(random.choice(list(DIRECTIONS)), random.uniform(1, 2)))


def _in_turn(values: Sequence[T], number: int) -> T:
    """So that each is the answer equally often."""
    return values[number % len(values)]
