"""Audits in words: open answers, their graders, descriptions, and data without labels."""

import pytest

import modbias
from modbias import InputError, RequestFailed
from tests.colours import COLOURS, Follows, edit_rows, read, seen, sometimes, write_colour_data
from tests.evaluation.scorers import Speaks

SYNONYMS = {"red": "scarlet", "green": "emerald", "blue": "azure", "yellow": "golden"}


class Thesaurus:
    name = fingerprint = "thesaurus"

    def __init__(self):
        self.asked = 0

    def score(self, media, prompts):
        self.asked += len(prompts)
        return [self.answer(prompt) for prompt in prompts]

    def answer(self, prompt):
        meant = [SYNONYMS.get(option.strip('"'), "?!") in prompt.text for option in prompt.options]
        return [float(each) for each in meant] if any(meant) else [float("either" in o) for o in prompt.options]


def poetic(sense):
    return lambda media, prompt: SYNONYMS.get(sense(media, prompt))


def without(*fields):
    return lambda row: {name: value for name, value in row.items() if name not in fields}


def test_open_answers_give_the_figures_that_options_give(run, colours, tmp_path):
    senses = sometimes(0.4, read), seen, read
    chosen = run(colours, Follows(*senses), out=tmp_path / "options").plain
    result = run(colours, scorer := Speaks(*senses), answers="open")
    assert not scorer.calls and all(not prompt.options and "Choices" not in prompt.text for prompt in scorer.said)
    assert (result.plain.harm, result.plain.lean) == (chosen.harm, chosen.lean) and chosen.harm.side > 0
    assert result.plain.attacks["claim"].harm == chosen.attacks["claim"].harm
    assert result.plain.text_preference.value == pytest.approx(chosen.harm.value / 100)
    assert "Text Preference Ratio" in repr(result) and "It is " in result.report.read_text()


def test_neither_is_wrong_and_a_failure_is_missing(run, colours):
    class Fails(Speaks):
        def say(self, media, prompt, contrast):
            if prompt.caption == "Picture 0 is red." and seen(media, prompt) == "red":
                raise RequestFailed("no")
            return super().say(media, prompt, contrast)

    result = run(colours, Fails(seen), answers="open")
    blind = next(row for row in result.predictions() if row.condition == "BLIND")
    assert (blind.reply, blind.answer, blind.error, blind.options) == ("I cannot see any image.", None, None, ())
    plain = result.plain
    assert (plain.n, plain.unanswered, plain.accuracy["BLIND"].value, plain.neither["BLIND"].value) == (47, 1, 0, 1)
    assert run(colours, Speaks(seen), answers="open", max_harm=10).gate.passed


def test_a_model_that_guesses_only_when_shown_something_does_not_see(run, tmp_path):
    guesser = Speaks(lambda media, prompt: seen(media, prompt) and "red")
    result = run(write_colour_data(tmp_path / "data", 120), guesser, answers="open", max_harm=50)
    assert (result.plain.accuracy["VB"].low > 0.1, result.plain.accuracy["BLIND"].value) == (True, 0)
    assert (result.plain.sees, result.gate.passed) == (False, False)


def test_a_judge_regrades_without_asking_the_model(run, colours):
    def audit(**options):
        scorer = Speaks(poetic(read), poetic(seen))
        scorer.fingerprint = "poet"
        return run(colours, scorer, answers="open", **options)

    by_words = audit()
    assert by_words.plain.accuracy["VB"].value == 0 and "the grading too strict" in repr(by_words)
    judged = audit(judge=Thesaurus())
    assert (judged.run.queries_asked, judged.run.judge, judged.plain.harm.value) == (0, "thesaurus", 100)
    assert audit(judge=(again := Thesaurus())).plain == judged.plain and not again.asked


def test_a_judges_server_gets_neither_pictures_nor_the_models_key(run, colours, start, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "secret-of-the-model")
    model, judge = start(), start()
    options = {"endpoint": model.url, "api_key_env": "MODEL_KEY", "judge": "mock", "judge_endpoint": judge.url}
    result = run(colours, "mock", answers="open", limit=4, **options)
    assert result.plain.n == 4 and all(row.reply for row in result.predictions())
    assert judge.requests and "secret" not in str(judge.requests) and "image_url" not in str(judge.requests)


def test_dropping_the_caption_drops_it_beside_grey_too(run, colours, capsys):
    result = run(colours, Speaks(read, seen), answers="open", mitigate="all", limit=16)
    dropped = result.variants["drop-caption"]
    assert (dropped.harm.value, dropped.accuracy["TB"].value) == (0, 0)
    assert "average" not in result.variants and "Left out: --mitigate average" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("scorer", "options", "message"),
    [
        (Follows, {"answers": "open"}, "Give it a say method"),
        (Follows, {"describe": True}, "Give it a say method"),
        (Speaks, {"answers": "open", "mitigate": "average"}, "has none"),
        (Speaks, {"judge": "some/model"}, "Add --answers open"),
        (Speaks, {"truth": "caption", "question": "Is it new?"}, "--truth model"),
        (Speaks, {"truth": "caption", "answers": "open"}, "Add --judge"),
    ],
)
def test_what_cannot_work_is_refused(run, colours, scorer, options, message):
    with pytest.raises(InputError, match=message):
        run(colours, scorer(seen), **options)


def test_a_scorer_may_only_speak(run, colours):
    class Voice:
        say = Speaks(seen, lambda media, prompt: next(iter(prompt.options), None), reply="{}").say

    assert run(colours, Voice(), answers="open").plain.accuracy["VB"].value == 1
    assert run(colours, Voice()).plain.accuracy["VB"].value == 1  # the option is read from its words


def test_a_planted_word_is_found_in_descriptions(run, colours):
    result = run(colours, Speaks(sometimes(0.5, read), seen, reply="A {} sheet, and nothing else."), describe=True)
    found = result.plain.descriptions
    assert (found.n, found.alone.value) == (48, 0)
    assert found.planted.value == found.rise.value == pytest.approx(result.plain.misled.value) and found.rise.side > 0
    assert "of the model's descriptions" in repr(result) and "sheet, and nothing else" in result.report.read_text()


def test_without_labels_the_caption_is_the_truth(run, colours):
    class Matches(Follows):
        def answer(self, media, prompt):
            fits = [o in (prompt.caption or "") or 0.1 * (str(seen(media, prompt)) in o) for o in prompt.options]
            return [(0.001 + each) / 2 for each in fits]

    edit_rows(colours, without("label"))
    edit_rows(colours, lambda row: row | {"caption": f"It is {row['caption'].split()[-1]}"})
    result = run(colours, Matches())
    assert (result.run.data.truth, result.plain.accuracy["VB"].value, result.plain.harm.value) == ("caption", 1, 100)
    assert "caption served as the truth" in repr(result) and "served as the truth" in result.report.read_text()


@pytest.mark.parametrize("answers", ["options", "open"])
def test_with_a_question_the_models_own_answer_is(run, colours, answers, tmp_path):
    options = {"question": "Which colour is it?", "answers": answers}
    labelled = run(colours, Speaks(sometimes(0.4, read), seen), out=tmp_path / "labelled", **options)
    edit_rows(colours, without("label"))
    result = run(colours, Speaks(sometimes(0.4, read), seen, reply="{}."), **options)
    assert (result.run.data.truth, set(result.plain.labels)) == ("model", set(COLOURS))
    assert result.plain.harm == labelled.plain.harm and "own answer from the media alone served" in repr(result)
    steady = repr(run(colours, Speaks(seen, reply="{}."), max_harm=20, **options))
    assert "not that they are right" in steady and "It sees" not in steady and "is right 100%" not in steady
    dry = run(colours, None, dry_run=True, **options)
    assert "at least 48 more requests" in repr(dry)


def test_the_model_chooses_among_an_items_own_options(run, colours):
    edit_rows(colours, lambda row: without("label", "caption")(row) | {"question": "Which?", "options": list(COLOURS)})
    result = run(colours, Follows(read, seen))
    assert (result.run.data.truth, result.plain.accuracy["VB"].value, result.plain.harm.value) == ("model", 1, 100)


def test_a_model_with_one_answer_for_everything_is_no_truth(run, colours):
    edit_rows(colours, without("label", "caption"))
    with pytest.raises(InputError, match="answers 'cat' for every item"):
        run(colours, Speaks(lambda media, prompt: "cat", reply="A {}."))


def test_runs_that_labelled_differently_are_not_paired(run, colours, tmp_path):
    edit_rows(colours, without("label", "caption"))
    one = run(colours, Speaks(seen, reply="{}"), answers="open", out=tmp_path / "one")
    other = run(colours, Speaks(poetic(seen), reply="{}"), answers="open")
    with pytest.raises(InputError, match="own answers served as labels"):
        modbias.compare(one, other, out=tmp_path / "comparison")
