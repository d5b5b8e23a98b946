import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from threading import Thread

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import modbias
from tests.colours import write_colour_data
from tests.servers import MockServer

LAUNCH = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
MORTAL = """
import os, signal, sys
from modbias import cli
from modbias.training import trainer as loop

step, loop.SECONDS_BETWEEN_SAVES = loop.Trainer.step, 0

def mortal_step(self, batch):
    if str(self.progress.step) == os.environ["DIE_AT"]:
        os.kill(os.getpid(), signal.SIGKILL)
    print(self.progress.step, file=open(f"steps-{self.distributed.rank}", "a"))
    print(len(batch[0][1][0]), file=open(f"sizes-{self.distributed.rank}", "a"))
    step(self, batch)
    print(sum(each.sum().item() for each in self.parameters), file=open(f"weights-{self.distributed.rank}", "w"))

loop.Trainer.step = mortal_step
cli.main()
"""

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    if not (folder := os.environ.get("MODBIAS_TEST_DATA")):
        pytest.skip("set MODBIAS_TEST_DATA to the folder that holds panda70m_samples and msrvtt_keyframes")
    return Path(folder)


@pytest.fixture
def colours(tmp_path):
    """A manifest of 48 pictures, twelve of each of four colours."""
    return write_colour_data(tmp_path / "data", 48)


@pytest.fixture
def run(tmp_path):
    def audit(data, model, **options):
        return modbias.audit(data, model=model, **{"out": tmp_path / "run", "progress": False} | options)

    return audit


@pytest.fixture
def python(tmp_path):
    def python(script, *arguments, processes=1, die_at=None):
        (tmp_path / "script.py").write_text(script)
        command = [sys.executable, *LAUNCH * (processes > 1), "script.py", *map(str, arguments)]
        environment = os.environ | {"DIE_AT": str(die_at), "OMP_NUM_THREADS": "1"}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return python


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start():
            server = stack.enter_context(MockServer())
            Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            stack.callback(server.closing.set)
            return server

        yield start


@pytest.fixture
def server(start):
    return start()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("install Chromium to test the report in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODBIAS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
