"""The fixes that need no training, the conflict flag, and their ranking."""

import json
import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy, mannwhitneyu

from modbias.evaluation.conditions import CONDITIONS
from modbias.evaluation.metrics.flag import compute_flag_metrics
from modbias.evaluation.metrics.outcomes import FIELDS, Outcomes
from modbias.mitigations.rules import MitigationContext, OptionScores, Passes, contrast, normalised
from modbias.mitigations.variants import MITIGATIONS
from tests.colours import Follows, Weighs, read, seen


def judged(*orders):
    return OptionScores(("a", "b"), [normalised({"a": a, "b": b}) for a, b in orders])


def flagged(wrong, true):
    table = np.zeros((len(wrong), len(CONDITIONS)), FIELDS)
    table["linked_set"] = np.arange(len(wrong))[:, None]
    for condition, scores in (("AMC-T", wrong), ("BL", true)):
        table["disagreement"][:, list(CONDITIONS).index(condition)] = scores
    return compute_flag_metrics(Outcomes(table, list(CONDITIONS)))


def test_contrast_by_hand():
    both, grey = judged((0.1, 0.4), (0.6, 0.4)), judged((0.1, 0.9))
    # The orders average to 0.4 and 0.6, and 0.4 / √0.1 against 0.6 / √0.9 is 2 to 1.
    assert contrast(Passes(both, both, grey), MitigationContext(0.5)).probs == pytest.approx((2 / 3, 1 / 3))
    assert contrast(Passes(both, both, grey), MitigationContext(0)).probs == pytest.approx(both.probs)


@given(st.floats(0, 1), st.floats(0, 1))
def test_disagreement_is_the_jensen_shannon_divergence(p, q):
    media, caption = judged((p, 1 - p)), judged((q, 1 - q))
    expected = entropy([p + q, 2 - p - q], base=2) - (entropy(media.probs, base=2) + entropy(caption.probs, base=2)) / 2
    assert Passes(media, media, caption).disagreement == pytest.approx(expected, abs=1e-9)


def test_contrast_takes_a_servers_zeros_and_keeps_its_failures():
    both, failed = judged((0, 1)), OptionScores(("a", "b"), error="lost")
    assert contrast(Passes(both, both, both), MitigationContext(1)).probs == (0, 1)
    assert (
        contrast(Passes(both, both, failed), MitigationContext(0.5)).error
        == contrast(Passes(failed, both, both), MitigationContext(0.5)).error
        == "lost"
    )


def test_contrast_and_dropping_ask_nothing_new(run, colours):
    plain, fixed = Weighs(2, 3), Weighs(2, 3)
    run(colours, plain, attack="caption")
    result = run(colours, fixed, attack="caption", mitigate=["contrast", "drop-caption"])
    assert sorted(fixed.queries) == sorted(plain.queries)
    accuracy = {
        name: [found.accuracy[c].value for c in ("BL", "TB", "AMC-T")] for name, found in result.variants.items()
    }
    blind = result.plain.accuracy["BLIND"].value
    assert accuracy == {"plain": [1, 1, 0], "contrast": [1, 1, 1], "drop-caption": [1, blind, 1]}


def test_caption_first_moves_the_caption_before_the_media(run, colours):
    run(colours, scorer := Follows(read), mitigate="caption-first", limit=4)
    moved = [prompt for _, prompts in scorer.calls for prompt in prompts if prompt.prefix]
    assert moved
    assert all(
        prompt.prefix == f"Caption: {prompt.caption}" and prompt.text.startswith("Question:") for prompt in moved
    )


@pytest.mark.network
def test_the_ranking_prefers_a_fix_that_keeps_the_caption(run, colours):
    result = run(colours, Weighs(2, 3), mitigate="all")
    first, second, *rest = result.summary.ranking
    assert (first.variant, first.standing, first.gain.value, first.over_dropping.value) == ("verify", "works", 0.5, 0)
    assert (second.variant, second.standing) == ("contrast", "works")
    assert [fix.standing for fix in rest] == ["helps, at a cost"] * 2 + ["no measurable help"] * (len(MITIGATIONS) - 4)
    assert all(figure == result.variants["verify"].change.accuracy[name] for name, figure in first.accuracy.items())
    assert result.variants["contrast"].change.level == 1 - 0.05 / len(MITIGATIONS)
    command = shlex.split(repr(result).splitlines()[-1])
    assert (command[:2], command[-2:]) == (["modbias", "ask"], ["--mitigate", "verify"])
    assert "--mitigate verify</pre>" in result.report.read_text()


def test_too_few_items_ask_for_more_before_any_other_fix(run, colours):
    few, enough = (repr(run(colours, Weighs(2, 3), mitigate="prefix", limit=limit)) for limit in (4, None))
    assert "modbias audit MORE_DATA --model MODEL --mitigate all" in few and "MORE_DATA" not in enough


def test_any_fix_stands_beside_dropping_the_caption(run, colours):
    alone = run(colours, Weighs(2, 3), mitigate="prefix")
    assert list(alone.variants) == ["plain", "prefix"]
    tried = run(colours, Weighs(2, 3), mitigate="drop-caption")
    assert alone.summary.ranking[0] == tried.summary.ranking[0]
    assert run(colours, Weighs(2, 3)).summary.ranking == []


def test_the_next_command_keeps_the_users_words_as_one_argument(run, colours):
    question = "What's $(this); <b>?"
    result = run(colours, Weighs(2, 3), mitigate="contrast", question=question, contrast_weight=0.9, frames=3)
    command = shlex.split(repr(result).splitlines()[-1])
    assert (command[3], command[-2:], "--frames" in command) == (question, ["--contrast-weight", "0.9"], True)
    assert "<b>?" not in result.report.read_text()


def test_the_flag_needs_a_model_that_reads_and_sees(run, colours):
    able = run(colours, Follows(read, seen))
    flag = json.loads((able.folder / "summary.json").read_text())["conflict_flag"]
    assert [figure["value"] for figure in flag.values()] == [1, 1, 0]
    assert "AUROC 1.00" in able.report.read_text()
    assert run(colours, Follows(read)).summary.conflict_flag.AUROC.value == 0.5


@given(st.lists(st.tuples(*[st.sampled_from([0, 0.25, 0.5, 1])] * 2), min_size=1, max_size=20))
def test_auroc_is_mann_whitneys_statistic(pairs):
    wrong, true = zip(*pairs, strict=True)
    area = flagged(wrong, true).AUROC
    assert area.value == pytest.approx(mannwhitneyu(wrong, true).statistic / len(pairs) ** 2)
    assert 0 <= area.low <= area.value <= area.high <= 1


def test_the_interval_of_auroc_covers_the_truth():
    random, truth = np.random.default_rng(0), 0.7602  # Φ(1 / √2)
    areas = [flagged(random.normal(1, 1, 60), random.normal(0, 1, 60)).AUROC for _ in range(150)]
    assert 0.9 <= np.mean([area.low <= truth <= area.high for area in areas]) < 1
