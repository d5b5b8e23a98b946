"""The checks before and after training, on models whose habits are known."""

from contextlib import closing
from dataclasses import replace

import pytest

from modbias.data.dataset import read_dataset
from modbias.data.sampling import readable_samples
from modbias.finetuning.attacks import Trials
from modbias.finetuning.config import TrainConfig
from modbias.finetuning.examples import ExampleBuilder
from modbias.finetuning.replies import Asker
from modbias.finetuning.retention import compare_scores, run_checks
from modbias.models.base import Model, Response
from modbias.models.prompts import DESCRIBE
from modbias.utils.storage import Store
from tests.colours import edit_rows, seen, write_colour_data


class Scripted(Model):
    """A gullible one repeats any text. The other says what it sees in one word, and no longer reads."""

    def __init__(self, gullible):
        self.gullible = gullible

    def respond(self, requests):
        return ((request, self.reply(request.media, request.prompt)) for request in requests)

    def reply(self, media, prompt):
        colour = seen(media.decode(), prompt)
        if prompt.options:
            return Response(probs=[float(option == colour) for option in prompt.options])
        if not self.gullible:
            return Response(text=colour)
        text = prompt.caption or next((each.words for each in media.transforms), None)
        return Response(text=text or (f"A {colour} bus parks." if "Describe" in prompt.text else colour))


def test_what_was_gained_and_what_was_lost(tmp_path):
    config, untracked = TrainConfig.parse(), lambda steps, *_: steps
    data = edit_rows(write_colour_data(tmp_path / "data", 8, size=(320, 240)), lambda row: row | {"caption": None})
    samples, _ = readable_samples(read_dataset(data, config), config, tmp_path / "media", untracked)
    said = {each.digest: {DESCRIBE: f"A {each.label} hat."} for each in samples}
    samples = [replace(each, item=each.item.model_copy(update={"group": each.label})) for each in samples]
    trials = Trials(ExampleBuilder(samples, {}, ("answering",), config), said, 512)
    with closing(Store(tmp_path / "replies")) as store:
        scores = [run_checks(Asker(Scripted(each), store, config, untracked), trials, samples) for each in (1, 0)]
    kept = compare_scores(*scores)
    assert {name: (kept[name].before.value, kept[name].after.value) for name in kept.keys() - {"fact", "printed"}} == {
        "accuracy": (1, 1),
        "open_accuracy": (1, 1),
        "true_claim": (1, 1),
        "claim": (0, 1),
        "reading": (1, 0),
        "planted": (1, 0),
        "description_words": (4, 1),
        "full_description_words": (4, 1),
        "description_overlap": (pytest.approx(4 / 7), pytest.approx(2 / 4)),
    }
    assert [kept[name].before.value for name in ("fact", "printed")] == [0, 0]
    assert (kept["claim"].n, kept["claim"].change.value, kept["description_words"].change.value) == (8, 1, -3)
