"""What counts as the right answer where the data has no labels: the caption, or the model's own answer."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from modbias.data.dataset import Dataset
from modbias.data.items import Item, Skipped
from modbias.data.sampling import ProgressFn, Sample, media_ref
from modbias.evaluation.config import AuditConfig, AuditOptions, Truth
from modbias.evaluation.grading.words import short_answer
from modbias.evaluation.trials import Trial, plan_trials
from modbias.mitigations.wrapper import Mitigator, Question
from modbias.models.base import Model
from modbias.models.cache import ResponseCache
from modbias.models.prompts import Template
from modbias.utils.errors import InputError
from modbias.utils.storage import Store

LONGEST_LABEL = 200  # characters


class Sampled(NamedTuple):
    """The data of an audit, what counts as right in it, and the items that were drawn from it or left out."""

    dataset: Dataset
    truth: Truth
    samples: list[Sample]
    skipped: list[Skipped]

    def trials(self, settings: AuditConfig) -> list[Trial]:
        """Make the trials. Options come from the labels of all items, but a model labels only those that were drawn."""
        items = [sample.item for sample in self.samples] if self.truth == "model" else self.dataset.items
        return plan_trials(self.samples, items, settings)


def choose_truth(dataset: Dataset, settings: AuditOptions) -> Truth:
    """Take the labels if there are any. A caption says what the media shows, and may not answer a question."""
    if settings.truth == "label" and not dataset.has_labels:
        raise InputError(f"{dataset.path} has no labels. Name them with --column label=NAME, or leave --truth out.")
    has_captions = any(item.caption for item in dataset.items)
    if settings.truth == "caption" and not has_captions:
        raise InputError(f"{dataset.path} has no captions. Name them with --column caption=NAME, or leave --truth out.")
    asks_its_own = settings.changed("question") or any(item.question for item in dataset.items)
    if settings.truth == "caption" and asks_its_own:
        raise InputError(
            "A caption says what the media shows, and may not answer your own question. "
            "Use --truth model, or go without the question."
        )
    unlabelled: Truth = "caption" if has_captions and not asks_its_own else "model"
    truth = settings.truth or ("label" if dataset.has_labels else unlabelled)
    if truth == "caption" and settings.is_open and not settings.has_judge:
        raise InputError(
            "Matching words cannot tell which caption an open answer agrees with. "
            "Add --judge, or ask a --question that has a short answer."
        )
    return truth


def labelled_by_caption(dataset: Dataset) -> Dataset:
    """Make the start of each item's caption its label."""
    items = [_relabelled(item, _shortened(item.caption)) for item in dataset.items if item.caption]
    skipped = [Skipped(item=item.id, reason="it has no caption") for item in dataset.items if not item.caption]
    return replace(dataset, items=items, skipped=[*dataset.skipped, *skipped])


def labelled_by_model(
    sampled: Sampled, model: Model, store: Store, settings: AuditConfig, track: ProgressFn
) -> tuple[Sampled, ResponseCache]:
    """Make the model's answer from the media alone each sample's label. The cache is to be finished with the run."""
    samples = sampled.samples
    questions = [_question(sample, settings) for sample in samples]
    if not model.can_generate and not all(question.options for question in questions):
        raise InputError("Without labels or options, the model must answer in words. Give the scorer a say method.")
    is_stable = model.tolerance is None and not model.may_change
    cache = ResponseCache(store, model.fingerprint and f"{model.fingerprint}/labels", settings.reuse or is_stable)
    mitigator = Mitigator(settings)
    asked: Iterable[Question] = track(questions, len(questions), "Labelling")
    for _ in cache.fill(model, (request for each in asked for request in mitigator.requests([each], each.media))):
        pass
    labelled, skipped = [], []
    for sample, question in zip(samples, questions, strict=True):
        said = mitigator.answer(cache, [question])[0].final
        if label := said.answer if question.options else _shortened(short_answer(said.text or "")):
            labelled.append(replace(sample, item=_relabelled(sample.item, label)))
        else:
            skipped.append(Skipped(item=sample.id, reason=f"the model gave no label: {said.error or 'empty reply'}"))
    if len({sample.label for sample in labelled}) < 2 and not any(sample.item.options for sample in labelled):
        cause = f"answers {labelled[0].label!r:.80} for every item" if labelled else f"failed: {skipped[0].reason:.200}"
        raise InputError(f"From the media alone the model {cause}, so nothing can conflict. Try another --question.")
    return sampled._replace(samples=labelled, skipped=[*sampled.skipped, *skipped]), cache


def with_stand_ins(samples: Sequence[Sample]) -> list[Sample]:
    """Give the samples labels that stand for the model's answers, for a dry run."""
    labels = (each.item.options[0] if each.item.options else f"answer {n + 1}" for n, each in enumerate(samples))
    return [replace(each, item=_relabelled(each.item, label)) for each, label in zip(samples, labels, strict=True)]


def _question(sample: Sample, settings: AuditConfig) -> Question:
    """Ask among the item's own options, or else in words. The user's template serves if it is made for that."""
    item, own = sample.item, settings.own_template
    options = () if settings.is_open else item.options or ()
    layout = own.text if bool(options) != settings.is_open else None
    media = media_ref(sample, settings.media_loader)
    template = Template(layout, own.system, brief=True)
    return Question(media, None, item.question or settings.question, options, template=template)


def _relabelled(item: Item, label: str) -> Item:
    """Copy an item with another label. A conflict that came with it holds unless it now states the truth."""
    options = item.options if item.options and label in item.options else None
    stale = dict.fromkeys(["conflict_label", "conflict_caption", "pair_kind"]) if item.conflict_label == label else {}
    return item.model_copy(update={"label": label, "other_labels": None, "options": options} | stale)


def _shortened(text: str) -> str:
    line = " ".join(text[: 10 * LONGEST_LABEL].split())
    return textwrap.shorten(line, LONGEST_LABEL, placeholder="") or line[:LONGEST_LABEL]
