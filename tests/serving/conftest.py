from contextlib import ExitStack, contextmanager

import openai
import pytest

import modbias
from tests import tiny_models
from tests.serving.helpers import Gullible


class Client(openai.OpenAI):
    def ask(self, messages, **fields):
        return self.chat.completions.create(**{"model": "modbias", "messages": messages} | fields)


@contextmanager
def serving(model=None, **options):
    model = model or (None if "endpoint" in options else Gullible())
    with (
        modbias.serve(model=model, port=0, progress=False, **options) as server,
        Client(base_url=server.url, api_key="unused", max_retries=0) as client,
    ):
        client.url = server.url
        yield client


@pytest.fixture
def serve():
    """Starts a server each time that it is called, and returns a real client of it."""
    with ExitStack() as stack:
        yield lambda *model, **options: stack.enter_context(serving(*model, **options))


@pytest.fixture(scope="module")
def shared():
    with serving() as client:
        yield client


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_models.save(tmp_path_factory.mktemp("tiny"))
