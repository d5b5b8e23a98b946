"""Time default training, with its validations, but without loading and encoding.

python benchmarks/training_time.py DATA
"""

import tempfile
import time
from pathlib import Path

import click
from shapes import SHAPES, build_model

import modbias
from modbias.models.config import MODEL


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("data")
@click.option("--model", "name", default=MODEL)
@click.option("--shape", type=click.Choice(list(SHAPES)), help="Use random weights of this shape.")
@click.option("--encoder", help="In place of the default sentence encoder.")
@click.option("--steps", type=int, help="In place of one epoch.")
def main(data: str, name: str, shape: str | None, encoder: str | None, steps: int | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if shape:
            for part in build_model(name, shape):
                part.save_pretrained(name := str(Path(folder, "base")))
        started, options = time.perf_counter(), {"encoder": encoder} if encoder else {}
        record = modbias.train(data, model=name, out=Path(folder, "trained"), steps=steps, **options).record
    print(f"{record.device}, {record.dtype}: {record.steps} steps in {record.seconds:.1f} s")
    print(f"with loading, encoding and saving: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
