"""Which replies a second run reuses, and when a run gives up."""

import sqlite3
from contextlib import closing
from random import Random

import pytest
from PIL import Image

from modbias import ModelError, RequestFailed, Verdict
from modbias.utils.storage import Store
from tests.colours import COLOURS, Follows, read, seen
from tests.evaluation.scorers import known

MODULE = """
from pathlib import Path
from tests import colours

scorer = colours.Follows(getattr(colours, Path(__file__).with_suffix(".weights").read_text()))
"""


@pytest.fixture
def served(run, colours, server):
    return lambda **options: run(colours, "mock", endpoint=server.url, limit=12, choices=2, **options)


def test_a_finished_run_asks_a_server_afresh_unless_told_to_reuse(served, server):
    first = served()
    assert (first.plain.accuracy["VB"].value, first.run.queries_reused) == (1, 0)
    server.sense = lambda media, prompt: "red"
    stale = served(reuse=True)
    assert (stale.plain, stale.run.queries_asked, stale.run.queries_reused) == (first.plain, 0, first.run.queries_asked)
    assert f"{first.run.queries_asked} replies were reused" in repr(stale)
    fresh = served()
    assert (fresh.run.queries_reused, fresh.plain.accuracy["VB"].value < 1) == (0, True)
    assert served(reuse=True).plain == fresh.plain


def test_an_unfinished_run_resumes_against_a_server_that_samples(served, server):
    random = Random(0)
    server.sense = lambda media, prompt: random.choice(list(COLOURS))
    needed = served().run.queries_asked
    goes_down = len(server.requests) * 1.6
    server.fault = lambda request: (500, {}) if request.number > goes_down else None
    with pytest.raises(ModelError):
        served()
    server.fault = lambda request: None
    resumed = served().run
    # None comes from the finished run before it.
    assert resumed.queries_asked + resumed.queries_reused == needed
    assert needed / 3 < resumed.queries_reused < 0.8 * needed


def test_a_module_without_a_fingerprint_is_asked_afresh(run, colours, tmp_path):
    def verdict(weights, **options):
        (tmp_path / "mine.weights").write_text(weights)
        return run(colours, f"{tmp_path}/mine.py:scorer", **options).verdict

    (tmp_path / "mine.py").write_text(MODULE)
    assert [verdict("seen"), verdict("read"), verdict("seen", reuse=True)] == [
        Verdict.VISION,
        Verdict.TEXT,
        Verdict.TEXT,
    ]
    (tmp_path / "mine.py").write_text(MODULE + "scorer.fingerprint = 'same'")
    assert [verdict("seen"), verdict("read")] == [Verdict.VISION, Verdict.VISION]


def test_a_scorer_with_a_tolerance_gets_its_spot_check(run, colours):
    def audited(sense):
        scorer = known(sense)
        scorer.tolerance = 0.01
        result = run(colours, scorer)
        return result.verdict, bool(result.run.queries_asked)

    assert list(map(audited, (seen, seen, read, seen))) == [
        (Verdict.VISION, True),
        (Verdict.VISION, False),
        (Verdict.TEXT, True),
        (Verdict.VISION, False),
    ]


@pytest.mark.parametrize(
    ("reply", "is_asked_again"), [("", True), (" \n", True), (None, True), ("Hard to say.", False)]
)
def test_an_empty_reply_is_asked_again(run, colours, reply, is_asked_again):
    scorer = known()
    scorer.answer = lambda media, prompt: reply if prompt.caption == "Picture 0 is red." else "A"
    assert run(colours, scorer).plain.n == 46
    assert run(colours, known(seen)).plain.n == (48 if is_asked_again else 46)


@pytest.mark.parametrize("file", ["answers.sqlite", "media.sqlite"])
@pytest.mark.parametrize("damage", ["'{'", "5", "NULL", "x'ff00'", "'[1.0]'", "replace(value, '1', '0')"])
def test_a_damaged_value_is_worked_out_again(run, colours, file, damage):
    first = run(colours, known(seen), limit=6)
    with closing(sqlite3.connect(first.folder / file)) as database, database:
        database.execute(f"UPDATE entries SET value = {damage}")
    assert run(colours, known(seen), limit=6).plain == first.plain


def test_moving_a_shelf_replaces_what_it_meets(tmp_path):
    with closing(Store(tmp_path / "store")) as store:
        store.put([("new", "a", 1), ("old", "a", 2), ("old", "b", 3)])
        store.move("new", "old")
        assert (store.holds("new"), store.get("old", "a"), store.get("old", "b")) == (False, 1, 3)


@pytest.mark.parametrize("only_in_conflicts", [False, True])
@pytest.mark.network
def test_a_run_that_would_answer_nothing_stops_early(run, colours, only_in_conflicts):
    def answer(media, prompt):
        conflicts = len({seen(media, prompt), read(media, prompt)} - {None}) == 2
        return RequestFailed("the reply was cut off") if conflicts or not only_in_conflicts else "A"

    scorer = Follows()
    scorer.answer = answer
    result = run(colours, scorer, mitigate="all")
    assert (result.plain.n, result.run.stopped_by) == (0, "request failed: the reply was cut off")
    assert len(scorer.queries) < (450 if only_in_conflicts else 120)
    assert "stopped early" in repr(result)


def test_items_of_one_size_that_fail_do_not_stop_the_rest(run, colours):
    def too_small(media, prompt):
        if media.images[0].width < 16:
            raise RequestFailed("too small")

    for n in range(12):
        Image.new("RGB", (2 + n, 2), list(COLOURS.values())[n % 4]).save(colours.parent / f"{n}.png")
    result = run(colours, Follows(too_small, seen))
    assert (result.run.stopped_by, result.plain.n >= 24) == (None, True)
