"""A dry run: how many requests an audit would make, and what some of them look like."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from modbias.data.media.decoding import UnreadableMedia
from modbias.evaluation.conditions import AMC_T
from modbias.evaluation.plan import RequestCount, RequestPlan
from modbias.evaluation.predictions import cases
from modbias.mitigations.variants import PLAIN, VARIANTS
from modbias.models.prompts import Prompt, write_prompt
from modbias.reporting.result import Result
from modbias.reporting.terminal import TextReport
from modbias.utils.errors import InputError, printable


class ExampleRequest(NamedTuple):
    condition: str
    variant: str
    prompt: Prompt
    pictures: list[Path]


@dataclass(frozen=True, repr=False)
class DryRun(Result):
    """What an audit would ask: how many `items` and `requests`, and `examples` whose pictures lie in `folder`."""

    folder: Path
    items: int
    count: RequestCount
    examples: list[ExampleRequest]
    has_server: bool

    @property
    def requests(self) -> int:
        return self.count.requests

    def _describe(self) -> TextReport:
        sentences = [f"Dry run of {self.items:,} items. Nothing was asked.", self.count.sentence(self.has_server)]
        return TextReport(sentences, [], ["Replies that the run can reuse would make these fewer."])

    def _footer(self) -> str:
        lines = []
        for condition, variant, prompt, pictures in self.examples:
            shown = [*prompt.prefix.splitlines(), *(f"[{path}]" for path in pictures), *prompt.text.splitlines()]
            lines += [f"{condition}, {variant}:", *(f"  {printable(line)}" for line in shown), ""]
        return "\n".join(lines)


def write_examples(plan: RequestPlan, folder: Path) -> Iterator[ExampleRequest]:
    """Save what the model would be shown for one item: under each condition, and with each variant that rewords."""
    trial = next(trial for trial in plan.trials if trial.own.sample.item.takes_conflict)
    rewording = [name for name in plan.settings.variants if not VARIANTS[name].rule]
    items = trial.own.id, trial.other.id
    clips = {item: replace(plan.clips[item], decode=cache(plan.clips[item].decode)) for item in items}  # decoded once
    for case in cases(trial):
        question = case.question(PLAIN, clips)
        try:
            media = question.media.show(question.media.decode())
        except UnreadableMedia as error:
            raise InputError(f"Cannot show {error}. Run the command again.") from None
        pictures = [folder / f"{case.name}-{number}.png" for number in range(1, len(media.images) + 1)]
        for image, path in zip(media.images, pictures, strict=True):
            image.save(path)
        for variant in rewording if case.name == AMC_T else [PLAIN]:
            prompt = write_prompt(question.caption, question.text, question.options, VARIANTS[variant])
            yield ExampleRequest(case.name, variant, prompt, pictures)
