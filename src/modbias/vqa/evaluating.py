"""A trained model's answers to validation and the test, and how much of the test it can know."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from modbias.vqa import folder as run_folder
from modbias.vqa.classifier import Classifier
from modbias.vqa.data.accuracy import METRICS
from modbias.vqa.data.hints import grounding
from modbias.vqa.examples import Asked
from modbias.vqa.folder import VqaRunFolder
from modbias.vqa.prepared import VqaData
from modbias.vqa.record import Prediction, TrainingRecord
from modbias.vqa.tokenizer import tokenize


def measure(folder: Path, record: TrainingRecord, materials: VqaData, model: Classifier) -> None:
    """With the model as it was saved, so that the figures are those of what users load."""
    test, score, answers = materials.corpus.test, METRICS[record.settings.metric], set(model.design.answers)
    tokens, attention_mask, _ = tokenize(model.tokenizer, [each.text for each in test], [each.type for each in test])
    best = (max((score(answer, each.answers) for answer in answers & set(each.answers)), default=0) for each in test)
    coverage = {
        "known_words": 100 * (tokens[attention_mask.bool()] != model.design.unknown_word).double().mean().item(),
        "ceiling": 100 * fmean(best),
    }
    run_folder.write_predictions(folder, list(_predictions(record, materials, model)))
    VqaRunFolder(folder).write_record(record.model_copy(update=coverage))


def _predictions(record: TrainingRecord, materials: VqaData, model: Classifier) -> Iterator[Prediction]:
    score = METRICS[record.settings.metric]
    shown = {question.id for question in materials.examples}
    for part in ("validation", "test"):
        questions = getattr(materials.corpus, part)
        asked = Asked(questions, model.tokenizer, materials.features.regions)
        answered = asked.answered_by(model.network, record.recipe.batch_size, model.device)
        for question, picture, (answer, attention) in zip(questions, asked.pictures, answered, strict=True):
            hints = materials.hints.get(question.id)
            yield Prediction(
                question_id=question.id,
                part=part,
                answer=answer,
                score=score(answer, question.answers),
                grounding=None if hints is None else grounding(hints, attention),
                attention=attention[: len(picture.boxes)].tolist() if question.id in shown else None,
            )
