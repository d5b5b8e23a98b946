"""What predicts a GPU's speed on any machine: an audit of a one-layer model, at a CPU's and a GPU's batch size.

python benchmarks/stand_in.py DATA
"""

import tempfile
import time
from collections import Counter
from typing import Any

import click
import torch
from measuring import CAPTION_AUDIT
from shapes import build_model

import modbias
from modbias.evaluation.config import AuditConfig
from modbias.models.config import MODEL
from modbias.models.hf.loading import wrap_loaded
from modbias.models.hf.prefix_tree import ACCELERATOR_BATCH_TOKENS, CPU_PACK_TOKENS


def measure(model: Any, processor: Any, data: str, items: int, budget: int) -> None:
    loaded, spent = wrap_loaded(model, processor, AuditConfig()), Counter[str]()
    loaded.runner.budget = budget

    def on_device(owner: Any, method: str, passes: int) -> None:
        """Time work that an accelerator would take over."""
        work = getattr(owner, method)

        def timed(*args: Any, **kwargs: Any) -> Any:
            started, result = time.thread_time(), work(*args, **kwargs)
            spent.update(passes=passes, model=time.thread_time() - started)
            return result

        setattr(owner, method, timed)

    on_device(loaded.runner, "forward", passes=1)
    on_device(loaded.runner.encoder, "_run", passes=1)
    on_device(loaded.runner.chat, "letters", passes=0)  # a softmax over the vocabulary
    with tempfile.TemporaryDirectory() as out:
        audit, process, thread = modbias.audit, time.process_time(), time.thread_time()
        run = audit(data, model=loaded, out=out, limit=items, **CAPTION_AUDIT).run
        process, thread = time.process_time() - process, time.thread_time() - thread
    each = 1000 / run.data.items
    print(f"{budget} tokens a pass: {run.data.items} items, {run.queries_asked} queries, engine {run.model['engine']}")
    print(f"  processor time: {process * each:.0f} ms an item, of which the model {spent['model'] * each:.0f} ms")
    print(f"  on the thread that feeds the model, without the model: {(thread - spent['model']) * each:.1f} ms an item")
    print(f"  forward passes: {spent['passes']}, one for {run.data.items / spent['passes']:.1f} items")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("data")
@click.option("--model", "name", default=MODEL, help="A SmolVLM, for its processor.")
@click.option("--items", default=132)
def main(data: str, name: str, items: int) -> None:
    torch.set_num_threads(1)  # or waiting threads would count as work
    model, processor = build_model(name, "one-layer")
    for budget in (CPU_PACK_TOKENS, ACCELERATOR_BATCH_TOKENS):
        measure(model, processor, data, items, budget)


if __name__ == "__main__":
    main()
