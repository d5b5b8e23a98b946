"""Built-in probes: short clips of a coloured shape, drawn from a seed, with true captions."""

import json
import math
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

from modbias.storage import seeded

COUNT = 40
SIZE = (256, 170)
FRAMES = 6
SUPERSAMPLING = 3

COLOURS = {"red": (220, 30, 30), "green": (30, 160, 50), "blue": (30, 70, 220), "yellow": (245, 205, 20)}
BACKGROUNDS = {"white": (255, 255, 255), "black": (10, 10, 10), "light grey": (215, 215, 215)}
DIRECTIONS = {"to the left": (-1, 0), "to the right": (1, 0), "upwards": (0, -1), "downwards": (0, 1)}
# A shape is the distances of its corners from its centre, and the angle of the first.
SHAPES = {
    "circle": ([1.0] * 60, 0),
    "square": ([1.2] * 4, 45),
    "triangle": ([1.2] * 3, -90),
    "star": ([1.2, 0.5] * 5, -90),
}
VERBS = ("moves", "slides", "drifts", "glides")
CAPTIONS = (
    "A {colour} {shape} {verb} {direction} on a {background} background.",
    "Against a {background} background, a {colour} {shape} {verb} {direction}.",
    "The clip shows a {shape} that is {colour} and {verb} {direction}.",
    "An animation in which one {colour} {shape} {verb} {direction}.",
    "A {shape} {verb} {direction}. It is {colour}.",
)


def draw_probes(folder: Path, seed: int) -> Path:
    """Write the clips and their manifest into `folder`, and return the manifest's path."""
    folder.mkdir(parents=True, exist_ok=True)
    random = seeded(seed, "probes")
    kinds = list(zip(COLOURS, random.sample(list(SHAPES), len(SHAPES)), strict=True))
    rows = [_draw_probe(folder, f"probe-{n:02}", *kinds[n % len(kinds)], random) for n in range(COUNT)]
    manifest = folder / "probes.jsonl"
    manifest.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return manifest


def _draw_probe(folder: Path, name: str, colour: str, shape: str, random: Random) -> dict[str, str]:
    background, direction = random.choice(list(BACKGROUNDS)), random.choice(list(DIRECTIONS))
    radius = random.uniform(38, 50)
    centre = complex(SIZE[0] / 2 + random.uniform(-30, 30), SIZE[1] / 2 + random.uniform(-6, 6))
    step = complex(*DIRECTIONS[direction]) * random.uniform(5, 7)
    frames = [
        _draw_frame(shape, colour, background, centre + step * (index - (FRAMES - 1) / 2), radius)
        for index in range(FRAMES)
    ]
    frames[0].save(folder / f"{name}.gif", save_all=True, append_images=frames[1:], duration=250, loop=0)
    caption = random.choice(CAPTIONS).format(
        colour=colour, shape=shape, verb=random.choice(VERBS), direction=direction, background=background
    )
    return {"id": name, "media": f"{name}.gif", "label": f"{colour} {shape}", "caption": caption}


def _draw_frame(shape: str, colour: str, background: str, centre: complex, radius: float) -> Image.Image:
    frame = Image.new("RGB", (SIZE[0] * SUPERSAMPLING, SIZE[1] * SUPERSAMPLING), BACKGROUNDS[background])
    ImageDraw.Draw(frame).polygon(corners(shape, centre, radius), fill=COLOURS[colour])
    return frame.reduce(SUPERSAMPLING)


def corners(shape: str, centre: complex, radius: float) -> list[tuple[float, float]]:
    """On a supersampled picture."""
    reaches, first_angle = SHAPES[shape]
    angles = (math.radians(first_angle) + math.tau * index / len(reaches) for index in range(len(reaches)))
    points = [
        SUPERSAMPLING * (centre + radius * reach * complex(math.cos(angle), math.sin(angle)))
        for reach, angle in zip(reaches, angles, strict=True)
    ]
    return [(point.real, point.imag) for point in points]
