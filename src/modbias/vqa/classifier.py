"""Saving and loading a trained classifier, and asking it about new photos."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from tokenizers import Tokenizer

from modbias.data.media.decoding import UnreadableMedia, read_photo
from modbias.data.media.frames import MAX_SIDE
from modbias.models.hf.devices import choose_device
from modbias.models.hf.faults import load_error
from modbias.training.checkpoints import copied
from modbias.utils.config import command, user_path
from modbias.utils.errors import InputError, first_line, printable
from modbias.utils.stats import Singles
from modbias.utils.storage import write_atomically
from modbias.vqa.batches import tokenize
from modbias.vqa.config import VqaAskOptions
from modbias.vqa.data.photos import draw_attention
from modbias.vqa.data.records import image_id, words
from modbias.vqa.features.regions import gather
from modbias.vqa.features.sources import GRID, PhotoEncoder, choose_encoder, feature_files, from_files
from modbias.vqa.folder import MODEL
from modbias.vqa.methods.base import Network
from modbias.vqa.model import Inputs, VqaModelConfig

CONFIG, WEIGHTS, TOKENIZER = "model.json", "model.safetensors", "tokenizer.json"
RANKED = 5
SUFFIXES = (".png", ".jpg", ".jpeg")  # of a drawing of attention


def save_classifier(folder: Path, network: Network, tokenizer: Tokenizer) -> None:
    folder.mkdir(exist_ok=True)
    write_atomically(folder / WEIGHTS, save(copied(network.state_dict())))
    write_atomically(folder / TOKENIZER, tokenizer.to_str())
    write_atomically(folder / CONFIG, network.model.config.model_dump_json(indent=1))


@dataclass(frozen=True)
class Answer:
    """A classifier's answer, with its attention on each of the photo's `boxes`."""

    ranked: dict[str, float]  # the best answers, with scores that are not probabilities
    unknown_words: list[str]
    attention: Singles = field(repr=False)
    boxes: Singles = field(repr=False)

    @property
    def answer(self) -> str:
        return next(iter(self.ranked))

    def __str__(self) -> str:
        lines = [self.answer, f"Then: {', '.join(list(self.ranked)[1:])}"]
        if self.unknown_words:
            lines.append(f"Words that this model does not know: {', '.join(self.unknown_words)}")
        return "\n".join(map(printable, lines))


class Classifier:
    """A trained model, which stays loaded between questions.

    Args:
        run: A folder that `train` wrote, or the `model` folder in it.
        device: Where it runs. By default, on a GPU if there is one.
    """

    def __init__(self, run: str | Path, device: str | None = None) -> None:
        folder = user_path(run)
        folder = folder / MODEL if (folder / MODEL).is_dir() else folder
        if not (folder / CONFIG).is_file():
            raise InputError(f"{run} holds no trained model. Give a folder that modbias vqa train has completed.")
        self.device = choose_device(device)
        try:
            self.config = VqaModelConfig.model_validate_json((folder / CONFIG).read_bytes())
            self.tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
            with torch.random.fork_rng([]):
                self.network = Network(self.config)
            self.network.load_state_dict(load_file(folder / WEIGHTS))
            self.network.to(self.device).eval()
        except Exception as error:  # each of the three libraries has errors of its own
            cause = f"{folder} is damaged, or from a later version ({first_line(error):.100})"
            raise load_error(str(folder), error, f"{cause}. Train again, or upgrade.") from error

    def ask(self, photo: str | Path, question: str, features: str | Path | None = None) -> Answer:
        """Answer a question about a photo.

        Args:
            photo: The photo's file.
            question: What to ask about it.
            features: For a model that was trained on feature files: one with a row named as the photo is.
        """
        if not words(question := printable(question)):
            raise InputError("The question has no words. Give the photo first, then the question.")
        regions, boxes = self._regions(user_path(photo), features)
        tokens, attention_mask, _ = tokenize(self.tokenizer, [question], [""])
        region_mask = torch.ones(1, len(boxes), dtype=torch.bool)
        inputs = Inputs(tokens, attention_mask, torch.tensor(regions)[None], torch.tensor(boxes)[None], region_mask)
        with torch.no_grad():
            scores, attention = self.network(inputs.to(self.device))
        best = scores[0].topk(min(RANKED, scores.shape[1])).indices.tolist()
        ranked = {self.config.answers[n]: scores[0, n].item() for n in best}
        spans = zip(tokens[0].tolist(), self.tokenizer.encode(question).offsets, strict=True)
        unknown = [question[start:end] for token, (start, end) in spans if token == self.config.unknown_word and end]
        return Answer(ranked, unknown, attention[0].cpu().numpy(), boxes)

    def _regions(self, photo: Path, features: str | Path | None) -> tuple[Singles, Singles]:
        if self.config.vision:
            if features:
                raise InputError(f"This model sees photos through {self.config.vision}. Leave --features out.")
            try:
                return self._encoder.encode([read_photo(photo, MAX_SIDE)])[0], GRID
            except UnreadableMedia as error:
                raise InputError(f"Cannot read {error}. Give a photo.") from None
        if not (files := feature_files([user_path(features)] if features else [])):
            raise InputError("This model was trained on feature files. Give --features a file with the photo's row.")
        (found,) = from_files(files, [image_id(photo.stem)], lambda steps, *_: steps).regions.values()
        if found.rows.width != self.config.feature_size:
            raise InputError(f"This model takes features of size {self.config.feature_size}, not {found.rows.width}.")
        batch, _, _ = gather([found])
        return batch[0], found.boxes

    @cached_property
    def _encoder(self) -> PhotoEncoder:
        return choose_encoder(str(self.config.vision), self.device, self.config.vision_revision)


@command(VqaAskOptions)
def ask(options: VqaAskOptions) -> Answer:
    """Ask a trained model about a photo, and draw where it looked into the new file `attention`.

    For many questions, keep a `Classifier`.
    """
    drawing = options.attention
    if drawing and (drawing.exists() or drawing.suffix.lower() not in SUFFIXES or not drawing.parent.is_dir()):
        raise InputError(f"--attention cannot be {drawing}. Name a new .png or .jpg file, in a folder that exists.")
    answer = Classifier(options.run, options.device).ask(options.photo, options.question, options.features)
    if drawing:
        try:
            picture = read_photo(options.photo, MAX_SIDE)
        except UnreadableMedia as error:
            raise InputError(f"Cannot read {error}. Give the photo, or leave --attention out.") from None
        draw_attention(picture, answer.boxes, answer.attention).save(drawing)
    return answer
