"""Time the commands that no other benchmark covers, each beside a floor: plain code that does its unavoidable part.

The Python functions run on a small and a large input. The command line runs on the small one, to show its start-up.

python benchmarks/commands.py
"""

import compileall
import gc
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import click
import numpy as np
import torch
from long_video import RATE, write_scene
from PIL import Image
from scale import Instant, write_items
from shapes import build_model
from transformers import AutoModel, AutoModelForImageTextToText, AutoProcessor, AutoTokenizer

import modbias
from modbias.models.config import ENCODER, MODEL
from modbias.vqa.data.records import VqaQuestion, write_questions

LIGHT = "import av, click, jinja2, numpy, PIL.Image, pydantic"
LOAD = "import transformers as t; t.AutoProcessor.from_pretrained({0!r}); t.AutoModel.from_pretrained({0!r})"
QUESTION, CAPTION, OPTIONS = "What is this?", "A dog.", ["a dog", "a cat", "a car", "a tree"]


class Timed(NamedTuple):
    command: str
    input: str
    work: Callable[[], object]
    floor: Callable[[], object]
    floor_does: str


def typed(line: str, size: str, floor: str, floor_does: str) -> Timed:
    """Describe a command line. Its floor is the code of another Python process."""
    python = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    words = line.split()
    name = " ".join([*words[: 2 if words[0] == "vqa" else 1], *(word for word in words if word == "--dry-run")])
    work = partial(python, [sys.executable, "-m", "modbias", *words])
    return Timed(f"`modbias {name}`", size, work, partial(python, [sys.executable, "-c", floor]), floor_does)


def parse(*files: str) -> list[Any]:
    found = []
    for file in map(Path, files):
        found += map(json.loads, file.read_bytes().splitlines() if file.suffix == ".jsonl" else [file.read_bytes()])
    return found


def decode(folder: str) -> None:
    for picture in Path(folder).glob("*.png"):
        Image.open(picture).convert("RGB")


def runs(small: int, large: int) -> Iterator[Timed]:
    yield typed("--help", "", "import click, pydantic", "importing click and pydantic")._replace(command="`--help`")
    for count in (small, large):
        size, (data, run, copy) = f"{count:,} items", (f"{name}-{count}" for name in ("data", "run", "copy"))
        Path(data).mkdir()
        write_items(Path(data), count)
        modbias.audit(data, model=Instant(), out=run, progress=False)
        shutil.copytree(run, copy)
        rows, dry = [f"{each}/predictions.jsonl" for each in (run, copy)], {"out": f"dry-{count}", "progress": False}
        dry_run, reopen = partial(modbias.audit, data, dry_run=True, **dry), partial(modbias.AuditResult.open, run)
        yield Timed("`audit(dry_run=True)`", size, dry_run, partial(decode, data), "decoding the pictures")
        compare = partial(modbias.compare, run, copy, out=f"compared-{count}")
        yield Timed("`compare`", size, compare, partial(parse, *rows), "parsing both runs' rows")
        summary = partial(parse, f"{run}/summary.json")
        yield Timed("`AuditResult.open`", size, reopen, summary, "parsing the summary")
        read = partial(list, reopen().predictions())
        yield Timed("`result.predictions`", size, read, partial(parse, rows[0]), "parsing the rows")
    for line in (f"audit data-{small} --dry-run --out dry", f"compare run-{small} copy-{small} --out compared"):
        yield typed(line, f"{small:,} items", LIGHT, "importing its libraries")


def conflicts(small: int, large: int) -> Iterator[Timed]:
    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)

    @torch.no_grad()
    def floor(data: str) -> None:
        decode(shutil.copytree(data, f"{data}-copy"))
        captions = [row["caption"] for row in parse(f"{data}/items.jsonl")]
        for start in range(0, len(captions), 64):
            encoder(**tokenizer(captions[start : start + 64], padding=True, return_tensors="pt"))

    for count in (small, large):
        Path(data := f"source-{count}").mkdir()
        write_items(Path(data), count)
        work = partial(modbias.conflicts, data, out=f"pairs-{count}", progress=False)
        yield Timed("`conflicts`", f"{count:,} items", work, partial(floor, data), "encoding captions, copying files")
    load = LOAD.format(ENCODER)
    yield typed(f"conflicts source-{small} --out pairs", f"{small:,} items", load, "loading the encoder")


def write_photo(path: str, width: int, height: int) -> str:
    """Smooth shapes under some grain, so that it compresses as a photo does."""
    draw = np.random.default_rng(0)
    shapes = Image.fromarray(draw.integers(0, 248, (60, 80, 3), np.uint8)).resize((width, height))
    Image.fromarray(shapes + draw.integers(0, 8, (height, width, 1), np.uint8)).save(path, compress_level=1, quality=90)
    return path


def ask(small: int, large: int) -> Iterator[Timed]:
    for part in build_model(MODEL, "one-layer"):
        part.save_pretrained("model")
    model, processor = AutoModelForImageTextToText.from_pretrained("model"), AutoProcessor.from_pretrained("model")
    tile = {"do_image_splitting": False, "size": {"longest_edge": 512}}

    def floor(file: str) -> None:
        if file.endswith(".mp4"):
            with av.open(file) as video:
                picture, *_ = (frame.to_image() for n, frame in enumerate(video.decode()) if n % 4 == 2)
        else:
            picture = Image.open(file).convert("RGB")
        inputs = processor(text=[f"<image>{CAPTION} {QUESTION}"], images=[[picture]], return_tensors="pt", **tile)
        model.generate(**inputs, max_new_tokens=1)

    write_scene(Path("hdr.mp4"), 2160, RATE, is_hdr=True)
    inputs = {
        "a photo of 0.3 megapixels": write_photo("small.jpg", 640, 480),
        "a JPEG of 48 megapixels": write_photo("large.jpg", 8000, 6000),
        "a PNG of 12 megapixels": write_photo("large.png", 4000, 3000),
        "a second of 2160p HDR": "hdr.mp4",
    }
    asked = partial(modbias.ask, question=QUESTION, caption=CAPTION, option=OPTIONS, model="model", progress=False)
    asked("small.jpg"), floor("small.jpg")  # the model stays loaded
    for size, file in inputs.items():
        yield Timed("`ask`, 12 queries", size, partial(asked, file), partial(floor, file), "decoding, and one query")
    line = "ask small.jpg What? --caption dog --option dog --option cat --model model"
    yield typed(line, next(iter(inputs)), LOAD.format("model"), "loading the model")


def write_vqa(folder: Path, count: int) -> list[str]:
    """Write questions with as many kinds, words and answers as VQA's, and a results file. Return the data's files."""
    draw, questions = random.Random(0), []
    for number in range(count):
        kind = f"kind{draw.randrange(65)} of"
        text = " ".join([kind, *(f"word{int(draw.paretovariate(0.3)) % 15_000}" for _ in range(5))])
        votes = tuple(f"answer {int(draw.paretovariate(0.5)) % 3000}" for _ in range(3)) * 4
        questions.append(VqaQuestion(str(number), str(number // 5), text, kind, "other", votes[0], votes[:10]))
    folder.mkdir()
    write_questions(folder, "train", questions, {})
    answers = [{"question_id": int(each.id), "answer": each.answers[1]} for each in questions]
    Path(f"{folder}.json").write_text(json.dumps(answers))
    return [f"{folder}/train_{kind}.json" for kind in ("questions", "annotations")]


def vqa(small: int, large: int) -> Iterator[Timed]:
    def rewrite(*files: str) -> None:
        Path("rewritten.json").write_text(json.dumps(parse(*files)))

    def save_again(folder: str) -> None:
        for picture in Path(folder).glob("*.png"):
            Image.open(picture).save("saved.png")

    for count in (small, 20 * large):
        size, files = f"{count:,} questions", write_vqa(Path(data := f"vqa-{count}"), count)
        for kind in ("changing-prior", "shortcuts"):
            split = partial(modbias.vqa.split, data, out=f"{kind}-{count}", kind=kind)
            yield Timed(f"`vqa.split`, {kind}", size, split, partial(rewrite, *files), "parsing and writing the JSON")
        score = partial(modbias.vqa.score, f"{data}.json", annotations=files[1])
        yield Timed("`vqa.score`", size, score, partial(parse, f"{data}.json", files[1]), "parsing the JSON")
    for count in (small, large // 2):
        size, data = f"{count:,} questions", f"shapes-{count}"
        generate, pictures = partial(modbias.vqa.generate, out=data, questions=count), f"{data}/images"
        yield Timed("`vqa.generate`", size, generate, partial(save_again, pictures), "saving its pictures again")
        train = partial(modbias.vqa.train, data, out=f"trained-{count}", epochs=1, progress=False)
        yield Timed("`vqa.train`, one epoch", size, train, partial(decode, pictures), "decoding the pictures")
    size, run, photo = f"{small:,} questions", f"trained-{small}", f"shapes-{small}/images/0.png"
    for line in (
        f"vqa generate --out drawn --questions {small}",
        f"vqa split vqa-{small} --out split",
        f"vqa score vqa-{small}.json --annotations vqa-{small}/train_annotations.json",
    ):
        yield typed(line, size, LIGHT, "importing its libraries")
    yield typed(f"vqa train shapes-{small} --out trained --epochs 1", size, "import torch", "importing torch")
    yield typed(f"vqa ask {run} {photo} Star?", "one photo", "import torch", "importing torch")


PARTS = {part.__name__: part for part in (runs, conflicts, ask, vqa)}


def processor_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--part", "parts", multiple=True, type=click.Choice(list(PARTS)), default=list(PARTS))
@click.option("--small", default=100, help="Items.")
@click.option("--large", default=5000, help="Items. VQA's files get 20 times as many questions.")
@click.option("--cpu", is_flag=True, help="Count processor time, which is steadier on a busy machine.")
@click.option("--busy", is_flag=True, help="Keep one core busy with another process.")
def main(parts: tuple[str, ...], small: int, large: int, cpu: bool, busy: bool) -> None:
    def seconds(work: Callable[[], object]) -> float:
        gc.freeze()  # or a collection would walk all of torch, at the cost of whichever side it fell in
        clock = processor_time if cpu else time.perf_counter
        started, _ = clock(), work()
        return clock() - started

    compileall.compile_dir(Path(modbias.__file__).parent, quiet=1)  # as installing does
    for package in (modbias, modbias.vqa):  # the command line's rows have the time of imports
        for name in package.__all__:
            getattr(package, name)
    print("| Command | Input | Seconds | Times the floor | The floor |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), ExitStack() as stack:
        if busy:
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        os.environ["MODBIAS_CACHE"] = str(Path(folder, "cache"))
        for each in (each for part in parts for each in PARTS[part](small, large)):
            spent, floor = seconds(each.work), seconds(each.floor)
            cells = each.command, each.input, f"{spent:.3g}", f"{spent / floor:.1f}", each.floor_does
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
