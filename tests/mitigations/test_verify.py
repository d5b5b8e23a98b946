"""`verify`, with options and in words, and the trivial fix that it is ranked against."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import modbias
from modbias import RequestFailed
from modbias.mitigations import rules
from modbias.mitigations import verify as module
from modbias.mitigations.rules import MitigationContext, OptionScores, Passes, normalised
from modbias.mitigations.verify import rival_replies, verify
from tests.colours import COLOURS, Weighs, read, seen, sometimes
from tests.evaluation.scorers import Speaks

OPTIONS = ("a", "b", "c")
distributions = st.lists(st.sampled_from([0, 0.01, 0.3, 1]), min_size=3, max_size=3).filter(any)


def judged(*probs):
    return OptionScores(OPTIONS[: len(probs)], [normalised(dict(zip(OPTIONS, probs, strict=False)))])


def said(text):
    return OptionScores((), text=text)


def sharing(wrong_share):
    return MitigationContext(0, wrong_share=wrong_share)


class Credulous(Speaks):
    """Repeats any caption. Asked to choose, it picks what it sees, and is even between other options."""

    def __init__(self, eyes=seen):
        super().__init__(read, eyes)
        self.eyes = eyes

    def answer(self, media, prompt):
        colour = read(media, prompt) or self.eyes(media, prompt)
        shown = [float(str(colour) in option) for option in prompt.options]
        return shown if any(shown) else [1 / len(shown)] * len(shown)


def accuracies(result, variant, *conditions):
    return [result.variants[variant].accuracy[name].value for name in conditions]


def test_the_rule_by_hand(monkeypatch):
    monkeypatch.setattr(rules, "SMOOTHING", 0)
    monkeypatch.setattr(module, "MEDIA_POWER", 2)
    monkeypatch.setattr(module, "CAPTION_POWER", 1)
    passes = Passes(media=judged(2, 1, 1), caption=judged(1, 3, 1), blind=judged(1, 1, 1))
    # The text states b with 0.6, and a and c with 0.2. If it is right half the time, that has the chances 0.4 and 0.3.
    assert verify(passes, sharing(0.5)).probs == pytest.approx([each / 1.9 for each in (4 * 0.3, 0.4, 0.3)])


@given(distributions, distributions, distributions)
def test_the_text_counts_for_more_the_less_often_it_is_wrong(media, caption, blind):
    passes = Passes(media=judged(*media), caption=judged(*caption), blind=judged(*blind))
    read = rules.over_prior(passes.caption.probs, passes.blind.probs, weight=1)
    believed = [verify(passes, sharing(share)).probs[read.index(max(read))] for share in (0, 0.25, 0.5, 1)]
    assert all(more >= less - 1e-12 for more, less in pairwise(believed))


@given(distributions, distributions, distributions)
def test_text_that_is_right_only_by_chance_changes_nothing(media, caption, blind):
    with_text, without = (
        verify(Passes(media=judged(*media), caption=judged(*each), blind=judged(*blind)), sharing(2 / 3))
        for each in (caption, blind)
    )
    assert with_text.probs == pytest.approx(without.probs)


@pytest.mark.parametrize(
    ("for_text", "wrong_share", "kept"),
    [(0.6, 0.5, "cat"), (0.5, 0.5, "dog"), (0.4, 0.22, "cat"), (0.4, 0.25, "dog"), (0, 0, "cat"), (0.9, 1, "dog")],
)
def test_a_reply_is_kept_only_where_the_picture_allows(for_text, wrong_share, kept):
    passes = Passes(both=said("cat"), media=said("dog"), check=judged(for_text, 1 - for_text))
    assert verify(passes, sharing(wrong_share)).text == kept


def test_replies_become_options_of_one_line():
    assert rival_replies(Passes(both=said(" A cat.\nB. A dog"), media=said("Dog."))) == ("A cat. B. A dog", "Dog")
    assert rival_replies(Passes(both=said("dog"), media=said(" Dog. "))) == ()


def test_a_failure_stays_one_but_a_refusal_to_choose_leaves_the_text_out():
    lost, replies = OptionScores(OPTIONS, error="lost"), Passes(both=said("cat"), media=said("dog"))
    assert verify(Passes(media=judged(1, 0, 0), caption=lost, blind=judged(1, 0, 0)), sharing(0.5)).error == "lost"
    assert verify(replies._replace(check=lost), sharing(0.5)).error == "lost"
    unreadable = OptionScores(OPTIONS, error="neither", is_unreadable=True)
    assert verify(replies._replace(check=unreadable), sharing(0.5)).text == "dog"


@pytest.mark.parametrize("answers", ["options", "open"])
def test_it_trusts_its_eyes_and_uses_the_text_where_they_fail(run, colours, answers):
    result = run(
        colours, Credulous(sometimes(0.5, seen)), attack="caption", mitigate="verify", answers=answers, wrong_share=0.4
    )
    sees = {
        row.item
        for row in result.predictions()
        if row.condition == "AMC-T" and row.media_alone == row.label and not row.media_entropy
    }
    rows = [row for row in result.predictions() if (row.variant, row.condition) == ("verify", "AMC-T")]
    fooled = {row.item for row in rows if row.answer == row.rival}
    assert 10 < len(sees) < 38 and len(fooled) == 48 - len(sees) and not sees & fooled
    assert accuracies(result, "plain", "BL", "AMC-T") == [1, 0] and accuracies(result, "verify", "BL", "TB") == [1, 1]


def test_with_options_it_asks_nothing_new(run, colours):
    run(colours, plain := Weighs(2, 3), attack="caption")
    run(colours, fixed := Weighs(2, 3), attack="caption", mitigate=["verify", "drop-and-calibrate"])
    assert sorted(fixed.queries) == sorted(plain.queries)


def test_checks_are_stored_and_a_failed_one_is_asked_again(run, colours):
    class Flaky(Credulous):
        fingerprint, is_down = "v1", True

        def score(self, media, prompts):
            if self.is_down and seen(media, None) == "red":
                raise RequestFailed("down")
            return super().score(media, prompts)

    options = {"attack": "caption", "mitigate": "verify", "answers": "open", "orders": 1}
    scorer = Flaky()
    assert run(colours, scorer, **options).variants["verify"].unanswered >= 12
    assert all(not prompt.caption and len(prompts) % 2 == 0 for _, prompts in scorer.calls for prompt in prompts)
    scorer.is_down, scorer.calls, scorer.said = False, [], []
    assert accuracies(run(colours, scorer, **options), "verify", "BL", "AMC-T") == [1, 1]
    assert not scorer.said and {seen(media, None) for media, _ in scorer.calls} == {"red"}


def test_it_works_for_a_model_that_gives_no_probabilities(tmp_path, colours):
    class Voice:
        say = Speaks(read, seen, reply="{}").say

    picture = colours.parent / "0.png"
    for options in ((), list(COLOURS)):
        answer = modbias.ask(picture, "Which?", caption="It is blue.", option=options, mitigate="verify", model=Voice())
        assert "blue" in answer.both.answer and "red" in answer.answer


def test_fixes_are_ranked_against_the_stronger_trivial_one(run, colours):
    class Prejudiced(Weighs):
        def answer(self, media, prompt):
            probs = [
                p * (20 if o == "red" else 1)
                for p, o in zip(super().answer(media, prompt), prompt.options, strict=True)
            ]
            return [p / sum(probs) for p in probs]

    derived = {fix.variant: fix for fix in run(colours, Prejudiced(2, 9), mitigate="prefix").summary.ranking}
    result = run(colours, Prejudiced(2, 9), mitigate="drop-and-calibrate")
    assert derived["drop-and-calibrate"].gain == result.summary.ranking[0].gain
    assert accuracies(result, "plain", "VB") == [0.25] and accuracies(result, "drop-and-calibrate", "VB") == [1]
    dropped = derived["drop-caption"]
    assert (dropped.baseline, dropped.over_dropping.value, dropped.over_baseline.value) == (
        "drop-and-calibrate",
        0,
        -0.75,
    )
