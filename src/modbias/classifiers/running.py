"""One run, from its materials to a model and its predictions."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import torch

from modbias.classifiers import folder as run_folder
from modbias.classifiers.examples import Asked
from modbias.classifiers.features.bottom_up import Watch, stamp
from modbias.classifiers.fitting import Fitting
from modbias.classifiers.materials import Materials
from modbias.classifiers.record import DataRecord, Prediction, TrainingRecord
from modbias.classifiers.saved import save_classifier
from modbias.classifiers.settings import Settings
from modbias.errors import InputError
from modbias.questions.accuracy import METRICS
from modbias.questions.corpus import PARTS
from modbias.questions.hints import grounding
from modbias.training.crew import Crew
from modbias.training.loop import Trainer


def describe_data(materials: Materials, settings: Settings) -> DataRecord:
    corpus = materials.corpus
    return DataRecord(
        name=corpus.name,
        shift=corpus.shift,
        split_here=corpus.split_here,
        sizes={part: len(getattr(corpus, part)) for part in PARTS},
        vision=materials.features.vision,
        hints_from=materials.hints_from,
        hinted_in_test=sum(question.id in materials.hints for question in corpus.test),
        fingerprints={
            "questions": corpus.fingerprint,
            "features": materials.features.fingerprint,
            "hints": materials.hints_fingerprint,
            "glove": stamp(settings.glove) if settings.glove else None,
        },
    )


def plan_run(materials: Materials, data: DataRecord, settings: Settings, crew: Crew) -> TrainingRecord:
    if settings.needs_hints and not any(question.id in materials.hints for question in materials.corpus.train):
        raise InputError(
            f"{settings.method} needs hints, and no training question has any. "
            "Give --hints, or object boxes in images.jsonl or COCO's instances files."
        )
    recipe = settings.recipe(len(materials.corpus.train), materials.features.size, materials.features.vision)
    machine = {"device": crew.device.type, "dtype": crew.dtype, "processes": crew.size}
    return TrainingRecord.model_validate({"settings": settings, "recipe": recipe, "data": data} | machine)


def complete_run(folder: Path, record: TrainingRecord, materials: Materials, crew: Crew, watch: Watch) -> None:
    """Train, or go on from where a killed run stopped. The test is first read when the weights are final."""
    if crew.on_main(lambda: run_folder.is_finished(folder, record)):
        return
    settings = record.settings
    with torch.random.fork_rng([crew.device] if crew.device.type == "cuda" else []):
        fitting = Fitting(materials, settings, record.recipe, crew.device)
        trainer = Trainer(fitting, fitting.optimizer(), fitting.schedule, crew, folder / run_folder.STATE)
        crew.on_main(lambda: run_folder.write_record(folder, record))
        title = f"Training {settings.method} on {settings.backbone}, seed {settings.seed}"
        for _ in watch(trainer.run(), trainer.steps - trainer.progress.step, title):
            pass

    def finish() -> None:
        save_classifier(folder / run_folder.MODEL, fitting.model, fitting.tokenizer)
        run_folder.write_predictions(folder, list(_predictions(fitting)))
        done = {"finished": datetime.now(UTC), "seconds": trainer.progress.seconds, "curve": trainer.progress.curve}
        run_folder.write_record(folder, record.model_copy(update=done))
        (folder / run_folder.STATE).unlink()

    crew.on_main(finish)


def _predictions(fitting: Fitting) -> Iterator[Prediction]:
    materials, score = fitting.materials, METRICS[fitting.settings.metric]
    shown = {question.id for question in materials.examples()}
    for part in ("validation", "test"):
        questions = getattr(materials.corpus, part)
        asked = Asked(questions, fitting.tokenizer, materials.features.regions)
        for question, picture, (answer, attention) in zip(
            questions, asked.pictures, fitting.answer(asked), strict=True
        ):
            hints = materials.hints.get(question.id)
            yield Prediction(
                question_id=question.id,
                part=part,
                answer=answer,
                score=score(answer, question.answers),
                grounding=None if hints is None else grounding(hints, attention),
                attention=attention[: len(picture.boxes)].tolist() if question.id in shown else None,
            )
