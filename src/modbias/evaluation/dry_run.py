"""A dry run: how many requests an audit would make, and what some of them look like."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from modbias.data.media.decoding import UnreadableMedia
from modbias.evaluation.conditions import AMC_T
from modbias.evaluation.plan import RequestCount, RequestPlan
from modbias.mitigations.variants import PLAIN
from modbias.models.prompts import Prompt
from modbias.reporting.result import Result
from modbias.reporting.terminal import TextReport
from modbias.utils.errors import InputError, printable

CANDIDATES = 20  # items, of which the one that takes the most attacks is shown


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
    notes: tuple[str, ...] = ()

    @property
    def requests(self) -> int:
        return self.count.requests

    def _describe(self) -> TextReport:
        sentences = [f"Dry run of {self.items:,} items. Nothing was asked.", self.count.sentence(self.has_server)]
        return TextReport(sentences, [], ["Replies that the run can reuse would make these fewer.", *self.notes])

    def _footer(self) -> str:
        lines = []
        for condition, variant, prompt, pictures in self.examples:
            system = [f"[system] {line}" for line in prompt.system.splitlines()]
            shown = [
                *system,
                *prompt.prefix.splitlines(),
                *(f"[{path}]" for path in pictures),
                *prompt.text.splitlines(),
            ]
            lines += [f"{condition}, {variant}:", *(f"  {printable(line)}" for line in shown), ""]
        return "\n".join(lines)


def write_examples(plan: RequestPlan, folder: Path) -> Iterator[ExampleRequest]:
    """Save what the model would be shown for one item: under each condition, and with each variant that rewords."""
    candidates = islice((trial for trial in plan.trials if trial.own.sample.item.takes_conflict), CANDIDATES)
    cases = max((list(plan.protocol.cases(trial)) for trial in candidates), key=len)
    rewording = [name for name in plan.settings.variants if not plan.mitigator.variants[name].rule]
    decode = cache(lambda item: plan.clips[item].decode())
    for case in cases:
        try:
            media = plan.question(case, PLAIN).media.show(decode(case.media.id))
        except UnreadableMedia as error:
            raise InputError(f"Cannot show {error}. Run the command again.") from None
        name = case.name.replace(" ", "-")
        pictures = [folder / f"{name}-{number}.png" for number in range(1, len(media.images) + 1)]
        for image, path in zip(media.images, pictures, strict=True):
            image.save(path)
        for variant in rewording if case.name == AMC_T else [PLAIN]:
            yield ExampleRequest(case.name, variant, plan.mitigator.prompt(plan.question(case, variant)), pictures)
