"""Real processes: killed, out of disk, or several at once."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from modbias import AuditResult, Verdict
from modbias.data.media import frames as media
from tests.colours import Follows, guess, read, seen, write_colour_data
from tests.tiny_models import save

pytestmark = pytest.mark.slow

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "OMP_NUM_THREADS": "1"}
SCORER = """
import os, signal, sys
from tests.colours import Follows, guess

class Mortal(Follows):
    fingerprint = "1"

    def score(self, media, prompts):
        with open(f"asked-{os.environ.get('RANK', 0)}", "a") as log:
            log.write("." * len(prompts))
        if str(len(self.calls)) == os.environ.get("DIE_AT"):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().score(media, prompts)

def die_at_rename(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(os.environ.get("DIE_AT", "never")):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die_at_rename)
scorer = Mortal(guess)
"""


@pytest.fixture
def command(tmp_path):
    write_colour_data(tmp_path / "data", 21)
    (tmp_path / "mortal.py").write_text(SCORER)

    def command(out, *options, model="mortal:scorer", processes=1, die_at=None, disk=resource.RLIM_INFINITY):
        launcher = [
            "-m",
            "torch.distributed.run",
            "--standalone",
            "--local-addr=127.0.0.1",
            f"--nproc-per-node={processes}",
        ]
        return subprocess.run(
            [
                sys.executable,
                *launcher * (processes > 1),
                "-m",
                "modbias",
                "audit",
                "data",
                "--model",
                model,
                "--out",
                out,
                *options,
            ],
            cwd=tmp_path,
            env=ENVIRONMENT | ({"DIE_AT": die_at} if die_at else {}),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (disk, resource.RLIM_INFINITY)),
            capture_output=True,
            text=True,
        )

    return command


def results(folder):
    return [(folder / name).read_bytes() for name in ("predictions.jsonl", "summary.json")]


def test_a_killed_run_repeats_only_the_clip_in_flight(command, tmp_path):
    command("whole")
    needed = len((tmp_path / "asked-0").read_text())
    moments = ["0", "7", "10", "predictions.jsonl", "report.html", "run.json"]
    assert [command("run", die_at=moment).returncode for moment in moments] == [-signal.SIGKILL] * len(moments)
    assert command("run").returncode == 0
    assert results(tmp_path / "run") == results(tmp_path / "whole")
    assert len((tmp_path / "asked-0").read_text()) - 2 * needed <= 3 * 32
    assert not list((tmp_path / "run").glob(".writing*"))


@pytest.mark.parametrize("moment", ["earlier/1", "summary.json"])
def test_a_kill_while_replacing_results_keeps_the_earlier_ones(command, run, tmp_path, moment):
    run(tmp_path / "data", Follows(read))
    assert command("run", die_at=moment).returncode == -signal.SIGKILL
    assert command("run").returncode == 0
    assert [AuditResult.open(folder).verdict for folder in (tmp_path / "run/earlier").iterdir()] == [Verdict.TEXT]


def test_a_full_disk_gives_one_line_and_the_run_resumes(command, tmp_path):
    command("whole", "--mitigate=all")
    for disk in (2_000, 150_000, 400_000):
        done = command("run", "--mitigate=all", disk=disk)
        said = [line for line in done.stderr.splitlines() if not line.startswith("Requests to make")]
        assert (done.returncode, len(said)) == (1, 1)
        assert "run the same command" in done.stderr
    assert command("run", "--mitigate=all").returncode == 0
    assert results(tmp_path / "run") == results(tmp_path / "whole")
    assert AuditResult.open(tmp_path / "run").run.queries_asked < AuditResult.open(tmp_path / "whole").run.queries_asked


def test_a_resumed_run_decodes_nothing_again(run, colours, monkeypatch):
    scorer = Follows(seen, guess)
    scorer.fingerprint = "1"
    run(colours, scorer)
    decoded, read_frames = [], media.read_frames
    monkeypatch.setattr(media, "read_frames", lambda *given: decoded.append(1) or read_frames(*given))
    result = run(colours, scorer)
    assert len(decoded) == result.report.read_text().count("<figure>")


def test_two_processes_share_the_work_and_give_the_same_rows(command, tmp_path):
    done = command("two", processes=2)
    assert (done.returncode, done.stdout.count("Report:")) == (0, 1), done.stderr
    shares = [len((tmp_path / f"asked-{rank}").read_text()) for rank in (0, 1)]
    command("one")
    assert results(tmp_path / "two") == results(tmp_path / "one")
    two, one = (AuditResult.open(tmp_path / name).run for name in ("two", "one"))
    assert (two.processes, sum(shares)) == (2, one.queries_asked)
    assert min(shares) > sum(shares) / 3


def test_two_processes_with_a_transformers_model(command, run, tmp_path):
    model = save(tmp_path / "model")
    assert command("two", "--limit=5", "--choices=2", model="model", processes=2).returncode == 0
    two, one = AuditResult.open(tmp_path / "two"), run(tmp_path / "data", model, limit=5, choices=2)
    assert (two.run.processes, two.run.model["engine"]) == (2, "tree")
    np.testing.assert_allclose(*([row.probs for row in each.predictions()] for each in (one, two)), atol=1e-6)


DISCONNECTS = """
import atexit, weakref
import torch
from modbias.training.distributed import WorkerPool

atexit.register(lambda: print("released" if connection() is None else "held", flush=True))
WorkerPool()
connection = weakref.ref(torch.distributed.group.WORLD)
import torch.distributed.nn  # as transformers does when it loads a model
"""


def test_the_connection_is_released_before_exit_where_its_threads_would_abort_the_process(python):
    assert python(DISCONNECTS, processes=2).stdout.count("released") == 2


def test_wrong_input_ends_every_process_with_one_message(command):
    done = command("run", "--column=label=kind", processes=2)
    assert (done.returncode != 0, done.stderr.count("has no column 'kind'")) == (True, 1)


def test_the_gate_has_its_own_exit_code(command, tmp_path):
    done = command("run", "--max-text-lean=10")
    assert (done.returncode, "It fails the limit of 10 points" in done.stdout) == (3, True)
    assert json.loads((tmp_path / "run/summary.json").read_text())["gate"]["passed"] is False
