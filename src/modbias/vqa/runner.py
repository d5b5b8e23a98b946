"""One run, from its data to a model and its predictions."""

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
from modbias.vqa.datasets import QuestionSet
from modbias.vqa.features.bottom_up import stamp
from modbias.vqa.folder import VqaDataRecord, VqaPrediction, VqaRunFolder, VqaRunRecord
from modbias.vqa.prepared import VqaData
from modbias.vqa.task import VqaTask
from modbias.vqa.tokenizer import tokenize


def describe_data(data: VqaData, settings: VqaConfig) -> VqaDataRecord:
    corpus = data.corpus
    return VqaDataRecord(
        name=corpus.name,
        shift=corpus.shift,
        split_here=corpus.split_here,
        sizes={part: len(getattr(corpus, part)) for part in PARTS},
        vision=data.features.vision,
        hints_from=data.hints_from,
        hinted_in_test=sum(question.id in data.hints for question in corpus.test),
        fingerprints={
            "questions": corpus.fingerprint,
            "features": data.features.fingerprint,
            "hints": data.hints_fingerprint,
            "glove": stamp(settings.glove) if settings.glove else None,
        },
    )


def plan_run(
    data: VqaData, described: VqaDataRecord, settings: VqaConfig, distributed: DistributedContext
) -> VqaRunRecord:
    if settings.needs_hints and not any(question.id in data.hints for question in data.corpus.train):
        raise InputError(
            f"{settings.method} needs hints, and no training question has any. "
            "Give --hints, or object boxes in images.jsonl or COCO's instances files."
        )
    recipe = settings.recipe(len(data.corpus.train), data.features.size, data.features.vision)
    if settings.backbone in ("ban", "lxmert") and not data.features.has_boxes:
        raise InputError(f"{settings.backbone} needs the regions' boxes, and the feature files lack them. Add them.")
    machine = {"device": distributed.device.type, "dtype": distributed.dtype, "processes": distributed.size}
    return VqaRunRecord.model_validate({"settings": settings, "recipe": recipe, "data": described} | machine)


def check_runs(records: Mapping[Path, VqaRunRecord], data: VqaData) -> None:
    """Refuse now what would otherwise stop a study after hours."""
    waiting = [record for folder, record in records.items() if not VqaRunFolder(folder).is_finished(record)]
    for weights in {record.recipe.lxmert for record in waiting[1:] if record.recipe.lxmert}:
        from modbias.vqa.backbones.lxmert import load_pretrained

        load_pretrained(weights, data.features.size)


@explain_out_of_memory("train", SMALLER_BATCH)
def complete_run(
    folder: Path, record: VqaRunRecord, data: VqaData, distributed: DistributedContext, track: ProgressFn
) -> None:
    """Train, or go on from where a killed run stopped. The test is first answered when the weights are final."""
    settings = record.settings
    with torch.random.fork_rng([distributed.device] if distributed.device.type == "cuda" else []):
        if distributed.on_main(lambda: VqaRunFolder(folder).is_finished(record)):
            return distributed.on_main(lambda: _measure_again(folder, record, data, distributed.device))
        task = distributed.on_each(lambda: VqaTask(data, settings, record.recipe, distributed.device))
        trainer = Trainer(task, task.optimizer(), task.schedule, distributed, folder / run_folder.STATE)
        distributed.on_main(lambda: VqaRunFolder(folder).write_record(record))
        title = f"Training {settings.method} on {settings.backbone}, seed {settings.seed}"
        for _ in track(trainer.run(), trainer.steps_left, title):
            pass

    def finish() -> None:
        save_classifier(folder / run_folder.MODEL, task.model, task.tokenizer)
        done = {"finished": datetime.now(UTC), "seconds": trainer.progress.seconds, "curve": trainer.progress.curve}
        measure(folder, record.model_copy(update=done), data, Classifier(folder, str(distributed.device)))
        (folder / run_folder.STATE).unlink()

    distributed.on_main(finish)


def _measure_again(folder: Path, wanted: VqaRunRecord, data: VqaData, device: torch.device) -> None:
    if (found := VqaRunFolder(folder).read_record()).scoring != wanted.scoring:
        record = found.model_copy(update={"settings": wanted.settings, "data": wanted.data})
        measure(folder, record, data, Classifier(folder, str(device)))


def measure(folder: Path, record: VqaRunRecord, data: VqaData, model: Classifier) -> None:
    """With the model as it was saved, so that the figures are those of what users load."""
    test, score, answers = data.corpus.test, METRICS[record.settings.metric], set(model.config.answers)
    tokens, attention_mask, _ = tokenize(model.tokenizer, [each.text for each in test], [each.type for each in test])
    best = (max((score(answer, each.answers) for answer in answers & set(each.answers)), default=0) for each in test)
    coverage = {
        "known_words": 100 * (tokens[attention_mask.bool()] != model.config.unknown_word).double().mean().item(),
        "ceiling": 100 * fmean(best),
    }
    run_folder.write_predictions(folder, list(_predictions(record, data, model)))
    VqaRunFolder(folder).write_record(record.model_copy(update=coverage))


def _predictions(record: VqaRunRecord, data: VqaData, model: Classifier) -> Iterator[VqaPrediction]:
    score = METRICS[record.settings.metric]
    shown = {question.id for question in data.examples}
    for part in ("validation", "test"):
        questions = getattr(data.corpus, part)
        asked = QuestionSet(questions, model.tokenizer, data.features.regions)
        answered = asked.predict(model.network, record.recipe.batch_size, model.device)
        for question, picture, (answer, attention) in zip(questions, asked.pictures, answered, strict=True):
            hints = data.hints.get(question.id)
            yield VqaPrediction(
                question_id=question.id,
                part=part,
                answer=answer,
                score=score(answer, question.answers),
                grounding=None if hints is None else grounding(hints, attention),
                attention=attention[: len(picture.boxes)].tolist() if question.id in shown else None,
            )
