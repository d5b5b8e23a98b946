"""What predicts a GPU's speed on any machine: an audit of a one-layer model, at a CPU's and a GPU's batch size.

python benchmarks/stand_in.py DATA [--against SRC]
"""

# Each audit has a process of its own, which may run another checkout. So modbias is imported only inside functions.
import inspect
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
from measuring import CAPTION_AUDIT, in_fresh_process

# As a GPU's allocator does, glibc's then keeps what is freed. Otherwise page faults are half of a large batch's time.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def save_model(name: str, folder: str) -> None:
    from shapes import build_model

    for part in build_model(name, "one-layer"):
        part.save_pretrained(folder)


def timed_audit(data: str, folder: str, items: int, budget: int | None) -> Counter[str]:
    """Return an audit's counts and processor seconds. Without a `budget`, it uses only what every release has."""
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    from modbias import audit

    torch.set_num_threads(1)  # or waiting threads would count as work
    model, processor = AutoModelForImageTextToText.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    # Before there were other attacks, there was no option to choose one.
    options = {name: value for name, value in CAPTION_AUDIT.items() if name in inspect.signature(audit).parameters}
    spent: Any = Counter()
    with tempfile.TemporaryDirectory() as out:
        process, thread = time.process_time(), time.thread_time()
        if budget:
            model, processor = watched(model, processor, budget, spent), None
        run = audit(data, model=model, processor=processor, out=out, limit=items, **options).run
        spent.update(process=time.process_time() - process, thread=time.thread_time() - thread)
    assert run.model["engine"] == "tree", run.model
    return spent + Counter(items=run.data.items, queries=run.queries_asked)


def watched(model: Any, processor: Any, budget: int, spent: Any) -> Any:
    """Wrap the model, so that it adds to `spent` the passes and the time that an accelerator would take over."""
    from modbias.evaluation.config import AuditConfig
    from modbias.models.hf.loading import wrap_loaded

    def on_device(owner: Any, method: str, passes: int) -> None:
        work = getattr(owner, method)

        def timed(*args: Any, **kwargs: Any) -> Any:
            started, result = time.thread_time(), work(*args, **kwargs)
            spent.update(passes=passes, model=time.thread_time() - started)
            return result

        setattr(owner, method, timed)

    loaded = wrap_loaded(model, processor, AuditConfig())
    loaded.runner.budget = budget
    on_device(loaded.runner, "forward", passes=1)
    on_device(loaded.runner.encoder, "_run", passes=1)
    on_device(loaded.runner.chat, "letters", passes=0)  # a softmax over the vocabulary
    return loaded


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("data")
@click.option("--model", "name", help="A SmolVLM, for its processor. By default, that of an audit.")
@click.option("--items", default=132)
@click.option("--against", type=click.Path(exists=True, path_type=Path), help="The src folder of another checkout.")
@click.option("--rounds", default=1, help="Take turns this often, and add the times up.")
def main(data: str, name: str | None, items: int, against: Path | None, rounds: int) -> None:
    from modbias.models.config import MODEL
    from modbias.models.hf.prefix_tree import ACCELERATOR_BATCH_TOKENS, CPU_PACK_TOKENS

    if against and not (against / "modbias").is_dir():
        raise click.BadParameter("it holds no modbias folder.", param_hint="--against")
    os.environ |= KEEP_FREED_MEMORY | {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "CUDA_VISIBLE_DEVICES": ""}
    own, other = {budget: Counter[str]() for budget in (CPU_PACK_TOKENS, ACCELERATOR_BATCH_TOKENS)}, Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(save_model, name or MODEL, folder)
        for _ in range(rounds):
            for budget, spent in own.items():
                spent.update(in_fresh_process(timed_audit, data, folder, items, budget))
            if against:
                with patch.object(sys, "path", [str(against), *sys.path]):
                    other.update(in_fresh_process(timed_audit, data, folder, items, None))

    if against:
        process = 1000 * other["process"] / other["items"]
        print(f"{against}: {other['queries'] // rounds} queries, {process:.0f} ms of processor time an item")
    for budget, spent in own.items():
        process, model, thread = (1000 * spent[part] / spent["items"] for part in ("process", "model", "thread"))
        print(f"{budget} tokens a pass: {spent['items'] // rounds} items, {spent['queries'] // rounds} queries")
        print(f"  processor time: {process:.0f} ms an item, of which the model {model:.0f} ms")
        if against:
            print(f"  that is {spent['process'] / other['process']:.2f} of the other checkout's")
        print(f"  on the thread that feeds the model, without the model: {thread - model:.1f} ms an item")
        print(f"  forward passes: {spent['passes'] // rounds}, one for {spent['items'] / spent['passes']:.1f} items")


if __name__ == "__main__":
    main()
