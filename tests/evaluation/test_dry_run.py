"""What an audit will cost, before it runs, and what it has cost."""

import modbias
from tests.colours import Follows, seen


def count_tokens(server):
    sent = []

    def edit(request, reply):
        reply["usage"]["completion_tokens"] = 3
        sent.append(reply["usage"]["prompt_tokens"])

    server.edit = edit
    return sent


def test_the_tokens_are_all_that_the_server_counted(run, colours, server):
    sent = count_tokens(server)
    result = run(colours, None, endpoint=server.url, limit=4)
    assert (result.run.prompt_tokens, result.run.completion_tokens) == (sum(sent), 3 * len(sent))
    assert f"{sum(sent):,} prompt tokens" in repr(result)
    assert run(colours, Follows(seen), limit=4).run.prompt_tokens is None


def test_the_tokens_of_every_process_are_added(python, colours, server, tmp_path):
    sent = count_tokens(server)
    options = "--endpoint", server.url, "--limit=6", "--out=run"
    done = python("from modbias import cli; cli.main()", "audit", colours, *options, processes=2)
    assert done.returncode == 0, done.stderr
    assert modbias.AuditResult.open(tmp_path / "run").run.prompt_tokens == sum(sent)
