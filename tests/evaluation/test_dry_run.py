"""What an audit will cost, before it runs, and what it has cost."""

import pytest
from click.testing import CliRunner
from PIL import Image

import modbias
from modbias.cli import cli
from tests.colours import Follows, edit_rows, seen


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


def test_reply_tokens_that_a_server_does_not_count_are_not_called_0(run, colours, server):
    result = run(colours, None, endpoint=server.url, limit=4)
    assert result.run.completion_tokens is None and "prompt tokens." in repr(result)


def test_the_tokens_of_every_process_are_added(python, colours, server, tmp_path):
    sent = count_tokens(server)
    options = "--endpoint", server.url, "--limit=6", "--out=run"
    done = python("from modbias import cli; cli.main()", "audit", colours, *options, processes=2)
    assert done.returncode == 0, done.stderr
    assert modbias.AuditResult.open(tmp_path / "run").run.prompt_tokens == sum(sent)


@pytest.mark.parametrize("options", [{}, {"mitigate": ["prefix", "contrast"], "max_harm": 10, "orders": 2}])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_dry_run_counts_what_the_audit_then_asks(run, colours, options, repeats):
    if repeats:  # items of one colour share their picture
        edit_rows(colours, lambda row: row | {"media": f"{int(row['id'][1:]) % 4}.png", "group": row["id"]})
    dry = run(colours, scorer := Follows(seen), dry_run=True, **options)
    assert not scorer.calls
    assert dry.requests == run(colours, scorer, **options).run.queries_asked == len(scorer.queries)


def test_its_examples_are_what_the_model_gets(run, colours):
    dry = run(colours, None, dry_run=True, mitigate=["caption-first", "contrast"])
    run(colours, scorer := Follows(seen), mitigate=["caption-first", "contrast"])
    assert [each.variant for each in dry.examples if each.condition == "AMC-T"] == ["plain", "caption-first"]
    assert len(dry.examples) == 9
    for _, _, prompt, pictures in dry.examples:
        shown = modbias.Media(tuple(Image.open(path).convert("RGB") for path in pictures))
        assert (shown.digest(), prompt.prefix, prompt.text) in scorer.queries
        assert str(pictures[0]) in repr(dry) and prompt.text.splitlines()[0] in repr(dry)


def test_it_sends_nothing_and_leaves_earlier_results_alone(run, colours, server, tmp_path):
    earlier = run(colours, Follows(seen))
    files = {path: path.read_bytes() for path in earlier.folder.iterdir() if path.name != "media.sqlite"}
    done = CliRunner().invoke(cli, f"audit {colours} --endpoint {server.url} --out {earlier.folder} --dry-run")
    assert (done.exit_code, server.requests) == (0, [])
    assert f"Requests to make: {earlier.run.queries_asked}, and about 96 more" in done.output
    assert {path: path.read_bytes() for path in files} == files


def test_a_run_says_first_how_many_requests_are_left(run, colours, server, capsys):
    first = run(colours, None, endpoint=server.url, limit=4, progress=True)
    asked, checks = first.run.queries_asked, 8
    assert f"Requests to make: {asked}, and about {checks} more" in capsys.readouterr().err
    assert 0 < len(server.requests) - asked - checks <= 5  # those that come before any item
    more = run(colours, None, endpoint=server.url, limit=4, mitigate="prefix", reuse=True, progress=True)
    assert f"Requests to make: {more.run.queries_asked}," in capsys.readouterr().err and more.run.queries_reused
