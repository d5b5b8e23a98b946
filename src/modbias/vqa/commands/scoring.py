"""modbias vqa score."""

from typing import Any

from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.vqa.config import ScoreOptions
from modbias.vqa.data.accuracy import METRICS, by_answer_type, by_ood_set, percentages
from modbias.vqa.data.records import read_annotations, read_results


class Scores(dict[str, Any]):
    """Percent by type of answer, None for a type that is absent, and `ood` where the annotations list such sets."""

    def __str__(self) -> str:
        figures = {name: value for name, value in self.items() if name != "ood"} | self.get("ood", {})
        return "\n".join(f"{name:9}{'absent' if value is None else f'{value:6.2f}'}" for name, value in figures.items())


@command(ScoreOptions)
def score(options: ScoreOptions) -> Scores:
    """Score a file in VQA's results format. It must answer every annotated question, and may answer more."""
    answers, (notes, ood) = read_results(options.results), read_annotations(options.annotations)
    if missing := [name for name in notes if name not in answers]:
        raise InputError(
            f"{options.results} does not answer {len(missing):,} of the {len(notes):,} questions in "
            f"{options.annotations}, such as {missing[0]:.60}. Give the annotations of the split that was answered."
        )
    scores = [METRICS[options.metric](answers[name], note.answers) for name, note in notes.items()]
    by_type = percentages(scores, by_answer_type([note.answer_type for note in notes.values()]))
    return Scores(by_type | ({"ood": percentages(scores, by_ood_set(list(notes), ood))} if ood else {}))
