"""How often the check of engines rejects the correct tree in half precision, and how often it passes a leaking one.

python benchmarks/half_precision.py DATA
"""

import statistics
from unittest.mock import patch

import click
import numpy as np

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.evaluation.config import AuditConfig
from modbias.models.config import MODEL
from modbias.models.hf.checks import check_engine
from modbias.models.hf.engines import tree
from modbias.models.hf.loading import find_checkpoint
from modbias.models.hf.model import evaluating
from modbias.models.hf.prefix_tree import Pack
from modbias.models.prompts import write_prompt


def leaking(pack: Pack) -> np.ndarray:
    slots = len(pack.kept) + len(pack.tokens)
    return np.full(slots, slots)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("data")
@click.option("--model", "name", default=MODEL)
@click.option("--dtype", type=click.Choice(["bfloat16", "float16"]), default="bfloat16")
@click.option("--items", default=30, help="Each is the first clip of an audit.")
def main(data: str, name: str, dtype: str, items: int) -> None:
    settings = AuditConfig(dtype=dtype)
    runner, everything = find_checkpoint(name, settings).load().runner, read_dataset(data, DataConfig()).items
    options, gaps, leaks_passed = tuple(sorted({item.label for item in everything})[:4]), [], 0
    chosen = everything[:: max(1, len(everything) // items)][:items]

    def gap(groups: list) -> float | None:
        try:
            with evaluating(runner.model):
                return check_engine(tree, runner, groups)
        except ValueError:
            return None

    for item in chosen:
        picture = runner.picture(settings.media_loader.load(item.media))
        groups = [runner.group(picture, [write_prompt(item.caption, settings.question, options)])]
        gaps.append(gap(groups))
        with patch.object(Pack, "reach", leaking):
            leaks_passed += gap(groups) is not None
    passed = [each for each in gaps if each is not None]
    print(f"{name}, {runner.model.device}, {dtype}, tolerance {runner.tolerance}")
    print(f"the correct tree passed {len(passed)} of {len(chosen)} checks")
    print(f"its gap: median {statistics.median(passed):.3f}, largest {max(passed):.3f}")
    print(f"the leaking tree passed {leaks_passed}")


if __name__ == "__main__":
    main()
