import pytest

from modbias.evaluation.config import AuditConfig
from modbias.models.endpoint.model import EndpointModel


@pytest.fixture
def audit(run, colours, server):
    return lambda **options: run(colours, None, **{"endpoint": server.url, "limit": 8, "choices": 2} | options)


@pytest.fixture
def connect(server):
    def connect(text_only=False, **options):
        settings = AuditConfig.parse(**{"endpoint": server.url, "concurrency": 1} | options)
        return EndpointModel("mock", settings, text_only)

    return connect
