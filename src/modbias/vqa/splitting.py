"""`split` and `generate`, which write a DATA folder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from modbias.data.benchmarks.files import check_media_dir
from modbias.reporting.result import Result
from modbias.reporting.scales import SHARE
from modbias.reporting.terminal import Table, TextReport
from modbias.utils.config import command
from modbias.utils.errors import InputError, printable
from modbias.utils.folders import OutputFolder
from modbias.vqa.config import PIXELS, GenerateOptions, SplitOptions
from modbias.vqa.data import shapes, splits
from modbias.vqa.data.corpus import PARTS, SPLIT, Corpus, QuestionFiles, SplitRecord, read_split
from modbias.vqa.data.photos import find_objects
from modbias.vqa.data.records import write_questions
from modbias.vqa.data.splits import ood_notes

TYPES_SHOWN = 10


@dataclass(frozen=True, repr=False)
class SplitResult(Result):
    """What `split` and `generate` return: the DATA folder, and how far its priors moved."""

    folder: Path
    text_report: TextReport

    def _footer(self) -> str:
        return f"Data: {self.folder}"

    def _describe(self) -> TextReport:
        return self.text_report


class SplitFolder(OutputFolder[SplitRecord]):
    kind, record_file, record_type = "split", SPLIT, SplitRecord

    def has_work(self) -> bool:
        return False  # a split is quick to make again

    def is_ours(self) -> bool:
        return (self / SPLIT).is_file()


@command(SplitOptions)
def split(options: SplitOptions) -> SplitResult:
    """Pool any VQA data, split it anew, and write a DATA folder for `train`."""
    check_media_dir(options.media_dir, "photos")
    if options.share_photos and options.kind == "shortcuts":
        raise InputError("--share-photos applies to a changing-prior split. Leave it out.")
    files = QuestionFiles(options.data)
    questions, ood = files.pooled(), {}
    places = [options.media_dir.resolve(), *files.places] if options.media_dir else files.places
    if options.kind == "shortcuts":
        rest, test = splits.at_random(questions, splits.SHORTCUTS_TEST_SHARE * len(questions), options.seed)
        ood = splits.ood_sets(questions, test, find_objects(places))
    else:
        rest, test = splits.changing_prior(questions, options.seed, options.share_photos)
    train, validation = splits.hold_out_validation(rest, options.seed)
    corpus = Corpus(files.name, options.kind, train, validation, test, places, ood, files.vision)
    return _write(options.out, corpus, options.seed)


@command(GenerateOptions)
def generate(options: GenerateOptions) -> SplitResult:
    """Draw a DATA folder of shapes, whose training questions have their usual answer with the chance `strength`."""
    parts = shapes.plan_scenes(options.questions, options.strength, options.seed)
    train, validation, test = ([scene.question for scene in part] for part in parts)
    corpus = Corpus("shapes", "generated", train, validation, test, [], vision=PIXELS)
    return _write(options.out, corpus, options.seed, [scene for part in parts for scene in part])


def _write(folder: Path, corpus: Corpus, seed: int, scenes: Sequence[shapes.ShapeScene] = ()) -> SplitResult:
    record = SplitRecord(
        shift=corpus.shift, seed=seed, fingerprint=corpus.fingerprint, places=corpus.places, vision=corpus.vision
    )
    if folder.resolve() in corpus.places:
        raise InputError(f"{folder} is the data that is being split. Give --out a new folder.")
    with SplitFolder(folder).claim():
        if (earlier := read_split(folder)) and earlier.fingerprint != record.fingerprint:
            raise InputError(f"{folder} holds a different split. Give --out another folder, or delete that one.")
        SplitFolder(folder).write_record(record)
        if scenes:
            shapes.draw_scenes(folder, scenes, seed)
        for part in PARTS:
            write_questions(folder, part, getattr(corpus, part), corpus.ood if part == "test" else {})
    return SplitResult(folder, _text_report(corpus))


def _text_report(corpus: Corpus) -> TextReport:
    sizes = f"{len(corpus.train):,} training, {len(corpus.validation):,} validation and {len(corpus.test):,} test"
    to_test = SHARE.number(splits.prior_shift(corpus.train, corpus.test))
    to_validation = SHARE.number(splits.prior_shift(corpus.train, corpus.validation))
    moved = f"Answer priors moved by {to_test} in the test, and by {to_validation} in validation, by chance."
    before, after = splits.answers_by_type(corpus.train), splits.answers_by_type(corpus.test)
    rows = []
    for kind in splits.commonest_types(before, after)[:TYPES_SHOWN]:
        distance = SHARE.number(splits.distance(before[kind], after[kind]))
        rows.append((printable(kind), _top(before[kind]), _top(after[kind]), distance))
    tables = [Table("The commonest answers", ("Question type", "Training", "Test", "Moved"), rows)]
    if corpus.ood:
        sets = [(name, f"{len(ids):,}") for name, ids in corpus.ood.items()]
        tables.append(Table("Test questions on which a shortcut misleads", ("Set", "Questions"), sets))
    notes = ood_notes({name: len(ids) for name, ids in corpus.ood.items()})
    return TextReport([f"{sizes} questions.", moved], tables, list(notes))


def _top(counts: Counter[str]) -> str:
    return ", ".join(f"{printable(answer):.20} {count / counts.total():.0%}" for answer, count in counts.most_common(2))
