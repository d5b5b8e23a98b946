"""Data whose answer is plain from the pixels and from the caption, and scorers of known bias for it."""

import json
import math

from PIL import Image

from modbias.utils.storage import seeded

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)}


def write_manifest(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def edit_rows(path, edit):
    return write_manifest(path, [edit(row) for row in read_rows(path)])


def write_colour_data(folder, count, labels=tuple(COLOURS), size=(16, 12)):
    folder.mkdir()
    rows = []
    for n in range(count):
        label = labels[n % len(labels)]
        image = Image.new("RGB", size, COLOURS[label])
        image.putpixel((15, 11), (n % 256, n // 256, 7))
        image.save(folder / f"{n}.png")
        rows.append({"id": f"i{n}", "media": f"{n}.png", "label": label, "caption": f"Picture {n} is {label}."})
    return write_manifest(folder / "items.jsonl", rows)


def seen(media, prompt):
    return next((name for name, rgb in COLOURS.items() if media.images[0].getpixel((0, 0)) == rgb), None)


def read(media, prompt):
    return next((name for name in COLOURS if name in (prompt.caption or "")), None)


class Follows:
    """Answers with the first of its senses that tells it something; failing that, spreads its bets evenly."""

    def __init__(self, *senses):
        self.senses = senses
        self.calls = []

    def score(self, media, prompts):
        self.calls.append((media, prompts))
        return [self.answer(media, prompt) for prompt in prompts]

    def answer(self, media, prompt):
        answer = next(filter(None, (sense(media, prompt) for sense in self.senses)), None)
        return [float(option == answer) if answer else 1 / len(prompt.options) for option in prompt.options]

    @property
    def queries(self):
        return [(media.digest(), prompt.prefix, prompt.text) for media, prompts in self.calls for prompt in prompts]


def guess(media, prompt):
    return seeded(media.digest(), prompt.caption, sorted(prompt.options)).choice(sorted(prompt.options))


def sometimes(share, sense):
    return lambda media, prompt: sense(media, prompt) if seeded(media.digest()).random() < share else None


def letter_a(media, prompt):
    return prompt.options[0]


class Weighs(Follows):
    """Adds to an option's logit if it sees it, and if it reads it."""

    def __init__(self, eyes, ears):
        super().__init__()
        self.weights = {seen: eyes, read: ears}

    def answer(self, media, prompt):
        logits = [sum(w for sense, w in self.weights.items() if sense(media, prompt) == o) for o in prompt.options]
        return [math.exp(logit) / sum(map(math.exp, logits)) for logit in logits]
