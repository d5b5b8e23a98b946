"""Fixtures for all tests, and a machine that looks the same everywhere: no GPU, no keys and no launcher."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from threading import Thread

import pytest
from hypothesis import settings

import modbias
from tests.colours import write_colour_data
from tests.servers import MockServer

LAUNCH = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
IMPLIED_MARKERS = {"browser": "browser", "python": "slow", "shared_data": "slow"}  # by fixture

# A GPU would change the default device and number type. Tests marked `cuda` get it back in a process of their own.
GPUS = os.environ.get("CUDA_VISIBLE_DEVICES")
os.environ |= {"CUDA_VISIBLE_DEVICES": "", "COLUMNS": "80"}
for name in (
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "MODBIAS_API_KEY",
    "USE_HUB_KERNELS",
    "WORLD_SIZE",
    "RANK",
    "LOCAL_RANK",
):
    os.environ.pop(name, None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in IMPLIED_MARKERS.keys() & set(item.fixturenames):
            item.add_marker(IMPLIED_MARKERS[fixture])


@pytest.fixture(scope="session", autouse=True)
def own_machine(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODBIAS_CACHE", str(tmp_path_factory.mktemp("cache")))
        if sys.platform == "darwin":  # no variable hides Apple's GPU
            patch.setattr("torch.backends.mps.is_available", lambda: False)
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not (folder := os.environ.get("MODBIAS_TEST_DATA")):
        pytest.skip("set MODBIAS_TEST_DATA to the folder that holds panda70m_samples and msrvtt_keyframes")
    return Path(folder)


@pytest.fixture
def colours(tmp_path):
    """A manifest of 48 pictures, twelve of each of four colours."""
    return write_colour_data(tmp_path / "data", 48)


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny sentence encoder, for tests that need one but not its sense of meaning."""
    from tests.tiny_models import bert, save

    return save(tmp_path_factory.mktemp("encoder"), bert)


@pytest.fixture
def run(tmp_path):
    def audit(data, model, **options):
        return modbias.audit(data, model=model, **{"out": tmp_path / "run", "progress": False} | options)

    return audit


@pytest.fixture
def python(tmp_path):
    """Runs a script in `tmp_path`, alone or under torchrun. `die_at` is for `tests.processes.WATCHED_CLI`."""

    def python(script, *arguments, processes=1, die_at=None, gpus=False):
        (tmp_path / "script.py").write_text(script)
        command = [sys.executable, *LAUNCH * (processes > 1), "script.py", *map(str, arguments)]
        environment = os.environ | {"DIE_AT": str(die_at), "OMP_NUM_THREADS": "1"}
        environment |= {"CUDA_VISIBLE_DEVICES": GPUS} if gpus else {}
        environment = {name: value for name, value in environment.items() if value is not None}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return python


@pytest.fixture
def start():
    """Starts a mock server each time that it is called."""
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
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """The folders of a tiny SigLIP and a tiny Llama, as the options that assemble them."""
    from tests.tiny_models import save_parts

    return save_parts(tmp_path_factory.mktemp("parts"))
