import pytest
from PIL import Image

from modbias import AuditResult, InputError, RequestFailed, Verdict
from tests.colours import Follows, edit_rows, guess, read, seen
from tests.evaluation.scorers import known


def test_an_interrupted_run_goes_on_to_the_same_result(run, colours, tmp_path):
    whole = run(colours, known(guess), out=tmp_path / "whole")

    def interrupt(media, prompt):
        if len(first.calls) == 30:
            raise KeyboardInterrupt

    first, second = known(interrupt, guess), known(guess)
    with pytest.raises(KeyboardInterrupt):
        run(colours, first)
    resumed = run(colours, second)
    assert list(resumed.predictions()) == list(whole.predictions())
    # Only the call in flight is asked again.
    assert len(set(first.queries) & set(second.queries)) == len(first.calls[-1][1])


def test_only_what_changed_is_asked_again(run, colours):
    run(colours, known(seen))
    assert run(colours, known(seen)).run.queries_asked == 0
    Image.new("RGB", (16, 12), "blue").save(colours.parent / "0.png")
    assert run(colours, known(seen)).run.queries_asked == 4 * 4
    edit_rows(colours, lambda row: row | {"caption": "New."} if row["id"] == "i5" else row)
    assert run(colours, known(seen)).run.queries_asked == 3 * 4
    assert run(colours, known(read, fingerprint="v2")).verdict is Verdict.TEXT


def test_a_scorer_without_a_fingerprint_gets_no_old_answers_and_loses_no_old_results(run, colours):
    assert run(colours, Follows(seen)).verdict is Verdict.VISION
    run(colours, Follows(read))
    result = run(colours, Follows(read))
    assert result.verdict is Verdict.TEXT
    assert [AuditResult.open(folder).verdict for folder in (result.folder / "earlier").iterdir()] == [Verdict.VISION]


def test_failed_requests_are_asked_again(run, colours):
    def refuse(media, prompt):
        raise RequestFailed("busy")

    assert run(colours, known(refuse)).plain.n == 0
    assert run(colours, known(read)).plain.n == 48


def test_media_that_changes_during_a_run_gets_no_answer(run, colours):
    def overwrite(media, prompt):
        if len(scorer.calls) == 1:
            for file in colours.parent.glob("*.png"):
                Image.new("RGB", (16, 12), "blue").save(file)

    scorer = Follows(overwrite, seen)
    result = run(colours, scorer, choices=2)
    assert result.plain.n <= 2
    assert any("changed during the run" in entry.reason for entry in result.skipped)


@pytest.mark.parametrize(("name", "text"), [("notes.txt", "mine"), ("run.json", '{"format": 1}'), ("run.json", "[")])
def test_a_folder_that_is_not_a_run_is_left_alone(run, colours, tmp_path, name, text):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / name).write_text(text)
    with pytest.raises(InputError, match="not a run folder"):
        run(colours, Follows(read))
    assert [(path.name, path.read_text()) for path in (tmp_path / "run").iterdir()] == [(name, text)]


def test_two_live_runs_cannot_share_a_folder(run, colours):
    with pytest.raises(InputError, match="Another run is writing"):
        run(colours, Follows(lambda media, prompt: run(colours, Follows(read))))


def test_a_refused_run_leaves_no_folder(run, colours, tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.png: no such file"):
        run(edit_rows(colours, lambda row: row | {"media": "nowhere.png"}), Follows(read))
    assert not (tmp_path / "run").exists()
