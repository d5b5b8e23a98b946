from contextlib import ExitStack

import openai
import pytest

import modbias
from tests import tiny_models
from tests.serving.helpers import Gullible


class Client(openai.OpenAI):
    def ask(self, messages, **fields):
        return self.chat.completions.create(**{"model": "modbias", "messages": messages} | fields)


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("MODBIAS_API_KEY", raising=False)


@pytest.fixture
def serve():
    """Starts a server, and returns a real client of it."""
    with ExitStack() as stack:

        def serve(model=None, **options):
            model = model or (None if "endpoint" in options else Gullible())
            server = stack.enter_context(modbias.serve(model=model, port=0, progress=False, **options))
            client = stack.enter_context(Client(base_url=server.url, api_key="unused", max_retries=0))
            client.url = server.url
            return client

        yield serve


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_models.save(tmp_path_factory.mktemp("tiny"))
