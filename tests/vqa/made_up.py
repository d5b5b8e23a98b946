"""Small networks, batches and files."""

import base64
import json
import random

import numpy as np
import torch

from modbias.vqa.data.records import VqaQuestion
from modbias.vqa.methods.base import Labels, Network
from modbias.vqa.model import Inputs, VqaModelConfig

PRIORS = {
    "is the": ["yes", "no"],
    "how many": ["1", "2", "3", "4"],
    "what color is the": ["red", "blue", "white", "tan"],
}


def network(method="plain", backbone="updn", seed=0, answers=7):
    torch.manual_seed(seed)
    sizes = {"width": 16, "word_size": 6, "words": 12, "unknown_word": 0, "feature_size": 5}
    return Network(
        VqaModelConfig(backbone=backbone, method=method, answers=list(map(str, range(answers))), **sizes)
    ).eval()


def batch(seed=0, size=8, regions=12, answers=7):
    """With padded words and regions, a question without hints, and one without any known answer."""
    draw = torch.Generator().manual_seed(seed)
    attention_mask = torch.arange(6) < torch.randint(3, 7, (size, 1), generator=draw)
    region_mask = torch.arange(regions) < torch.randint(regions - 2, regions + 1, (size, 1), generator=draw)
    boxes = torch.rand(size, regions, 2, 2, generator=draw).sort(2).values.flatten(2)
    features = torch.randn(size, regions, 5, generator=draw) * region_mask[..., None]
    inputs = Inputs(torch.randint(2, 12, (size, 6), generator=draw), attention_mask, features, boxes, region_mask)
    votes = torch.zeros(size, answers).scatter(
        1, torch.rand(size, answers, generator=draw).argsort()[:, :2], torch.tensor([[8.0, 2.0]] * size)
    )
    hints = torch.rand(size, regions, generator=draw).sub(0.4).relu() * region_mask
    votes[-1], hints[-2] = 0, 0
    prior, type_votes = torch.rand(2, size, answers, generator=draw)
    return inputs, Labels(votes, prior**3, (200 * type_votes).round(), hints, attention_mask & (torch.arange(6) >= 1))


def records(count, seed=0, start=0):
    """Questions and annotations, about two to a photo."""
    draw, questions, annotations = random.Random(seed), [], []
    for n in range(start, start + count):
        kind = draw.choice(list(PRIORS))
        answer, ids = draw.choice(PRIORS[kind]), {"question_id": n, "image_id": start + draw.randrange(count // 2)}
        questions.append(ids | {"question": f"{kind.capitalize()} {draw.choice(['dog', 'cat', 'bus'])}?"})
        votes = [{"answer": answer, "answer_confidence": "yes", "answer_id": vote} for vote in range(1, 11)]
        answer_type = {"is the": "yes/no", "how many": "number"}.get(kind, "other")
        kinds = {"question_type": kind, "answer_type": answer_type, "multiple_choice_answer": answer}
        annotations.append(ids | kinds | {"answers": votes})
    return questions, annotations


def question(answer, text="Is the sky clear?", kind="is the"):
    return VqaQuestion("1", "1", text, kind, "other", answer, (answer,) * 10)


def ids(questions):
    return {int(question.id) for question in questions}


def photos(questions):
    return {question.image for question in questions}


def no_progress(steps, *_):
    return steps


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def write_pair(folder, pair, questions="questions.json", annotations="annotations.json"):
    write(folder / questions, pair[0]), write(folder / annotations, pair[1])
    return folder


def tsv_row(name, features, boxes=None, size=(200, 100), columns=6):
    boxes = np.tile([20, 20, 100, 50], (len(features), 1)) if boxes is None else boxes
    arrays = [base64.b64encode(np.asarray(each, "<f4").tobytes()).decode() for each in (boxes, features)]
    middle = size if columns == 6 else (*size[::-1], *["AAAA"] * 4)
    return "\t".join(map(str, [name, *middle, len(features), *arrays])) + "\n"


def write_tsv(path, images, size=5):
    draw = np.random.default_rng(0)
    path.write_text("".join(tsv_row(image, draw.random((draw.integers(3, 6), size))) for image in images))
    return path
