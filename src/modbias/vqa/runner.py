"""One run, from its materials to a model and its predictions."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

import torch

from modbias.data.sampling import ProgressFn
from modbias.models.hf.faults import SMALLER_BATCH, explain_out_of_memory
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Trainer
from modbias.utils.errors import InputError
from modbias.vqa import folder as run_folder
from modbias.vqa.classifier import Classifier, save_classifier
from modbias.vqa.config import VqaConfig
from modbias.vqa.data.accuracy import METRICS
from modbias.vqa.data.corpus import PARTS
from modbias.vqa.data.hints import grounding
from modbias.vqa.datasets import Asked
from modbias.vqa.features.bottom_up import stamp
from modbias.vqa.folder import DataRecord, Prediction, TrainingRecord, VqaRunFolder
from modbias.vqa.prepared import VqaData
from modbias.vqa.task import VqaTask
from modbias.vqa.tokenizer import tokenize


def describe_data(materials: VqaData, settings: VqaConfig) -> DataRecord:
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


def plan_run(
    materials: VqaData, data: DataRecord, settings: VqaConfig, distributed: DistributedContext
) -> TrainingRecord:
    if settings.needs_hints and not any(question.id in materials.hints for question in materials.corpus.train):
        raise InputError(
            f"{settings.method} needs hints, and no training question has any. "
            "Give --hints, or object boxes in images.jsonl or COCO's instances files."
        )
    recipe = settings.recipe(len(materials.corpus.train), materials.features.size, materials.features.vision)
    if settings.backbone in ("ban", "lxmert") and not materials.features.has_boxes:
        raise InputError(f"{settings.backbone} needs the regions' boxes, and the feature files lack them. Add them.")
    machine = {"device": distributed.device.type, "dtype": distributed.dtype, "processes": distributed.size}
    return TrainingRecord.model_validate({"settings": settings, "recipe": recipe, "data": data} | machine)


def check_runs(records: Mapping[Path, TrainingRecord], materials: VqaData) -> None:
    """Refuse now what would otherwise stop a study after hours."""
    waiting = [record for folder, record in records.items() if not VqaRunFolder(folder).is_finished(record)]
    for weights in {record.recipe.lxmert for record in waiting[1:] if record.recipe.lxmert}:
        from modbias.vqa.backbones.lxmert import load_pretrained

        load_pretrained(weights, materials.features.size)


@explain_out_of_memory("train", SMALLER_BATCH)
def complete_run(
    folder: Path, record: TrainingRecord, materials: VqaData, distributed: DistributedContext, track: ProgressFn
) -> None:
    """Train, or go on from where a killed run stopped. The test is first answered when the weights are final."""
    settings = record.settings
    with torch.random.fork_rng([distributed.device] if distributed.device.type == "cuda" else []):
        if distributed.on_main(lambda: VqaRunFolder(folder).is_finished(record)):
            return distributed.on_main(lambda: _measure_again(folder, record, materials, distributed.device))
        fitting = distributed.on_each(lambda: VqaTask(materials, settings, record.recipe, distributed.device))
        trainer = Trainer(fitting, fitting.optimizer(), fitting.schedule, distributed, folder / run_folder.STATE)
        distributed.on_main(lambda: VqaRunFolder(folder).write_record(record))
        title = f"Training {settings.method} on {settings.backbone}, seed {settings.seed}"
        for _ in track(trainer.run(), trainer.steps_left, title):
            pass

    def finish() -> None:
        save_classifier(folder / run_folder.MODEL, fitting.model, fitting.tokenizer)
        done = {"finished": datetime.now(UTC), "seconds": trainer.progress.seconds, "curve": trainer.progress.curve}
        measure(folder, record.model_copy(update=done), materials, Classifier(folder, str(distributed.device)))
        (folder / run_folder.STATE).unlink()

    distributed.on_main(finish)


def _measure_again(folder: Path, wanted: TrainingRecord, materials: VqaData, device: torch.device) -> None:
    if (found := VqaRunFolder(folder).read_record()).yardsticks != wanted.yardsticks:
        record = found.model_copy(update={"settings": wanted.settings, "data": wanted.data})
        measure(folder, record, materials, Classifier(folder, str(device)))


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
