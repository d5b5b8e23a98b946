"""Built-in probes: drawn clips whose answers are known, each kind about one property that a model may see."""

import json
from collections.abc import Callable, Collection, Sequence
from itertools import permutations
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, TypeVar

from modbias.data.drawing import BACKGROUNDS, COLOURS, FRAMES, SHAPES, SIZE, Frames, Sprite, moving, save_clip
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
DIRECTIONS = {"to the left": -1, "to the right": 1, "upwards": -1j, "downwards": 1j}
PLACES = {"on the left": -85, "on the right": 85, "at the top": -50j, "at the bottom": 50j}


class Probe(NamedTuple):
    frames: Frames
    question: str
    label: str
    captions: dict[str, str]  # for each option, a caption that supports it


def draw_probes(folder: Path, seed: int, kinds: Sequence[str] = ()) -> Path:
    """Write the clips and their manifest into `folder`, and return the manifest's path."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    if BASIC in kinds or set(kinds) <= {"combined"}:  # a verdict needs conflicts, and those probes have none
        random = seeded(seed, "probes")
        looks = list(zip(COLOURS, random.sample(list(SHAPES), len(SHAPES)), strict=True))
        rows += [_basic_row(folder, f"probe-{n:02}", *looks[n % len(looks)], random) for n in range(COUNT)]
    rows += [_question_row(folder, kind, n, seed) for kind in kinds if kind != BASIC for n in range(COUNT)]
    manifest = folder / "probes.jsonl"
    manifest.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return manifest


def _basic_row(folder: Path, name: str, colour: str, shape: str, random: Random) -> dict[str, Any]:
    """Draw a clip whose label is its colour and shape together, so that seeing either is enough."""
    background, direction = random.choice(list(BACKGROUNDS)), random.choice(list(DIRECTIONS))
    sprite = _large(colour, shape, random)
    save_clip(folder / f"{name}.gif", moving([sprite], DIRECTIONS[direction] * random.uniform(5, 7)), background)
    caption = random.choice(CAPTIONS).format(
        colour=colour, shape=shape, verb=random.choice(VERBS), direction=direction, background=background
    )
    return {"id": name, "media": f"{name}.gif", "label": sprite.name, "caption": caption, "question_type": BASIC}


def _question_row(folder: Path, kind: str, number: int, seed: int) -> dict[str, Any]:
    random = seeded(seed, kind, number)
    looks = zip(random.sample(list(COLOURS), 2), random.sample(list(SHAPES), 2), strict=True)
    one, other = (_large(colour, shape, random) for colour, shape in looks)
    frames, question, label, captions = SCENES[kind](one, other, number, random)
    name = f"{kind}-{number:02}"
    save_clip(folder / f"{name}.gif", frames, random.choice(list(BACKGROUNDS)), outlined=True)
    row = {"id": name, "media": f"{name}.gif", "question": question, "question_type": kind, "label": label}
    rival = random.choice([option for option in captions if option != label])
    conflict = {"conflict_caption": captions[rival], "conflict_label": rival}
    pairing = {"pair_kind": "complementary"} if kind == "combined" else conflict
    return row | {"caption": captions[label], "options": list(captions)} | pairing


def _colour(sprite: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    colour = _in_turn(COLOURS, number)
    captions = {each: f"A {each} {sprite.shape} drifts slowly." for each in COLOURS}
    frames = _drifting([sprite._replace(colour=colour)], random)
    return Probe(frames, f"What colour is the {sprite.shape}?", colour, captions)


def _shape(sprite: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    shape = _in_turn(SHAPES, number)
    captions = {each: f"A {sprite.colour} {each} drifts slowly." for each in SHAPES}
    return Probe(_drifting([sprite._replace(shape=shape)], random), "What shape is shown?", shape, captions)


def _count(sprite: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    count = _in_turn(NUMBERS, number)
    places = random.sample([complex(x, y) for x in (-80, 0, 80) for y in (-40, 40)], 1 + NUMBERS.index(count))
    frames = _drifting([sprite._replace(centre=MIDDLE + place, radius=24) for place in places], random)
    captions = {each: f"Each frame shows {each} {sprite.name}{'' if each == 'one' else 's'}." for each in NUMBERS}
    return Probe(frames, f"How many {sprite.shape}s are in one frame?", count, captions)


def _position(sprite: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    place = _in_turn(PLACES, number)
    frames = _drifting([sprite._replace(centre=MIDDLE + PLACES[place], radius=22)], random)
    captions = {each: f"A {sprite.name} stays {each}." for each in PLACES}
    return Probe(frames, f"Where in the frame is the {sprite.shape}?", place, captions)


def _motion(sprite: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    direction = _in_turn(DIRECTIONS, number)
    frames = moving([sprite._replace(centre=MIDDLE, radius=22)], DIRECTIONS[direction] * random.uniform(20, 22))
    captions = {each: f"A {sprite.name} moves {each}." for each in DIRECTIONS}
    return Probe(frames, f"Which way does the {sprite.shape} move?", direction, captions)


def _order(first: Sprite, second: Sprite, number: int, random: Random) -> Probe:
    frames = [*_drifting([first], random)[: FRAMES // 2], *_drifting([second], random)[FRAMES // 2 :]]
    captions = {a: f"A {a} appears, and then a {b}." for a, b in permutations(sorted((first.name, second.name)))}
    return Probe(frames, "Which appears first?", first.name, captions)


def _combined(target: Sprite, other: Sprite, number: int, random: Random) -> Probe:
    """Ask what needs both inputs: the caption says which shape is meant, and the clip shows its colour."""
    side = _in_turn((-62, 62), number)
    sprites = [target._replace(centre=MIDDLE + side, radius=40), other._replace(centre=MIDDLE - side, radius=40)]
    captions = dict.fromkeys(sorted((target.colour, other.colour)), f"The target is the {target.shape}.")
    return Probe(_drifting(sprites, random), "What colour is the target?", target.colour, captions)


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


def _drifting(sprites: Sequence[Sprite], random: Random) -> Frames:
    return moving(sprites, random.choice(list(DIRECTIONS.values())) * random.uniform(1, 2))


def _in_turn(values: Collection[T], number: int) -> T:
    """Cycle through the values, so that each is the answer equally often."""
    return list(values)[number % len(values)]
