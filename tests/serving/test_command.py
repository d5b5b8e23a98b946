import signal
import subprocess
import sys
from pathlib import Path

import openai
import pytest

from tests.serving.helpers import conflict


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_serves_until_it_is_told_to_stop(stop):
    flags = ["--model", "tests.serving.helpers:Gullible", "--mitigate", "drop-caption", "--port", "0"]
    # A shell can start the tests with SIGINT ignored.
    script = "import signal, modbias.cli; signal.signal(2, signal.default_int_handler); modbias.cli.main()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", script, "serve", *flags], cwd=Path(__file__).parents[2], **pipes
    ) as server:
        try:
            client = openai.OpenAI(base_url=server.stdout.readline().split()[-1], api_key="unused")
            reply = client.chat.completions.create(model="modbias", messages=conflict())
            server.send_signal(stop)
            assert (reply.choices[0].message.content, server.wait(30), server.stderr.read()) == ("red", 0, "")
        finally:
            server.kill()
