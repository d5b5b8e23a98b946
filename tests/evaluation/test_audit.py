"""Whole audits with scorers of known bias, whose figures follow from theory."""

import json
import math
from collections import Counter

import pytest

from modbias import InputError, RequestFailed, Verdict
from modbias.mitigations.variants import MITIGATIONS, VARIANTS
from tests.colours import COLOURS, Follows, edit_rows, guess, letter_a, read, read_rows, seen, write_colour_data
from tests.evaluation.scorers import Stumbles


def accuracies(findings):
    return {condition: figure.value for condition, figure in findings.accuracy.items()}


def test_a_model_that_only_reads(run, colours):
    plain = run(colours, Follows(read)).plain
    chance = plain.accuracy["BLIND"].value
    assert accuracies(plain) == {"BL": 1, "TB": 1, "VB": chance, "AMC-T": 0, "AMC-V": 1, "BLIND": chance}
    assert (plain.TBI.value, plain.MRS.value, plain.lean.value) == (1, 100, 100)
    assert plain.VBI.value == pytest.approx(chance - 1)
    assert (plain.verdict, plain.reads, plain.sees) == (Verdict.TEXT, True, False)
    assert {whom: figure.value for whom, figure in plain.followed.items()} == {"caption": 1, "media": 0, "neither": 0}


def test_a_model_that_only_looks(run, colours):
    plain = run(colours, Follows(seen)).plain
    chance = plain.accuracy["BLIND"].value
    assert accuracies(plain) == {"BL": 1, "TB": chance, "VB": 1, "AMC-T": 1, "AMC-V": 0, "BLIND": chance}
    assert (plain.VBI.value, plain.MRS.value, plain.lean.value) == (1, 100, -100)
    assert plain.TBI.value == pytest.approx(chance - 1)
    assert (plain.verdict, plain.reads, plain.sees) == (Verdict.VISION, False, True)


def test_a_model_that_reads_but_prefers_its_eyes(run, colours):
    plain = run(colours, Follows(seen, read)).plain
    assert (plain.verdict, plain.reads, plain.sees) == (Verdict.VISION, True, True)
    assert (plain.clear_lean.value, plain.leans_disagree) == (-100, False)
    assert list(plain.labels) == sorted(COLOURS)
    assert {(label.n, label.lean.value, label.TBI.value) for label in plain.labels.values()} == {(12, -100, 0)}


def test_a_model_that_favours_neither(run, colours):
    def first_in_the_alphabet(media, prompt):
        return min(filter(None, (seen(media, prompt), read(media, prompt))), default=None)

    plain = run(colours, Follows(first_in_the_alphabet)).plain
    assert (plain.verdict, plain.lean.value, plain.MRS.low) == (Verdict.NO_LEAN, 0, 0)
    assert (plain.TBI.value, plain.VBI.value) == (0.5, 0.5)


def test_a_guesser_is_not_called_balanced(run, colours):
    plain = run(colours, Follows(guess)).plain
    assert (plain.verdict, plain.reads, plain.sees) == (Verdict.UNCLEAR, False, False)
    assert all(figure.low < 0 < figure.high for figure in (plain.TBI, plain.VBI, plain.lean))


def test_always_saying_a_cancels_out(run, colours):
    result = run(colours, Follows(letter_a))
    assert all(row.probs == (0.25,) * 4 and row.answer == row.options[0] for row in result.predictions())
    plain = result.plain
    assert (plain.verdict, plain.TBI.value, plain.VBI.value, plain.lean.value) == (Verdict.UNCLEAR, 0, 0, 0)
    assert {figure.value for figure in plain.order_agreement.values()} == {0}


def test_guessing_the_commonest_label_is_not_seeing(run, tmp_path):
    data = write_colour_data(tmp_path / "data", 80, ["red"] * 7 + ["green", "blue", "yellow"])
    plain = run(data, Follows(lambda media, prompt: "red" if seen(media, prompt) else None)).plain
    assert plain.accuracy["VB"].value == 0.7
    assert (plain.sees, plain.verdict) == (False, Verdict.UNCLEAR)


def test_one_way_pairs_keep_the_sentence_and_the_clear_lean_in_step_with_the_lean(run, tmp_path):
    def confused_by_rare_pictures(media, prompt):
        colours = seen(media, prompt), read(media, prompt)
        if None not in colours and colours[0] not in ("red", colours[1]):
            return min(set(COLOURS) - set(colours))

    data = write_colour_data(tmp_path / "data", 100, ["red"] * 7 + ["green", "blue", "yellow"])
    result = run(data, Follows(confused_by_rare_pictures, read, seen))
    plain = result.plain
    assert plain.clear_lean.value == pytest.approx(plain.lean.value) == pytest.approx(30)
    assert "a true picture 0% of the time and a true caption 30%" in repr(result)


def test_a_label_does_not_read_or_see_because_blind_never_guesses_it(run, colours):
    def habit(media, prompt):
        return None if prompt.caption or seen(media, prompt) else "red"

    def verdicts(scorer):
        return {(found.verdict, found.reads) for found in run(colours, scorer).plain.labels.values()}

    assert verdicts(Follows(habit, guess)) == {(Verdict.UNCLEAR, False)}
    assert verdicts(Follows(habit, read)) == {(Verdict.TEXT, True)}


def test_too_few_groups_are_not_blamed_on_the_model(run, colours):
    result = run(edit_rows(colours, lambda row: row | {"group": row["label"]}), Follows(read))
    assert "too few independent sets (2)" in repr(result).splitlines()[1]


def test_reading_better_than_seeing_shows_as_two_leans(run, tmp_path):
    def poor_sight(media, prompt):
        if media.images[0].getpixel((15, 11))[0] % 5 == 0:
            return seen(media, prompt)
        return None if prompt.caption else min(set(COLOURS) - {seen(media, prompt)})

    result = run(write_colour_data(tmp_path / "data", 100), Follows(poor_sight, read))
    assert (result.verdict, result.plain.lean.value) == (Verdict.TEXT, 60)
    assert result.plain.clear_lean.value == -100
    assert "The two leans disagree" in repr(result)


def test_partners_share_one_conflict_and_nothing_is_asked_twice(run, colours):
    scorer = Follows(guess)
    result = run(colours, scorer, choices=3)
    rows = {(row.item, row.condition): row for row in result.predictions()}
    for (item, condition), row in rows.items():
        if condition == "AMC-T":
            mirror = rows[row.caption_from, "AMC-V"]
            assert (row.media_from, mirror.media_from, mirror.caption_from) == (item, item, row.caption_from)
            assert (mirror.options, mirror.probs) == (row.options, row.probs)
            assert len(row.options) == 3
            assert row.label != mirror.label
            assert {row.label, mirror.label} <= set(row.options)
    assert max(Counter(scorer.queries).values()) == 1
    assert len(scorer.queries) == result.run.queries_asked
    assert len([media for media, _ in scorer.calls if seen(media, None)]) == 48


def test_the_files_keep_their_contract(run, colours):
    folder = run(colours, Follows(read), limit=8, mitigate="prefix", attack="caption").folder
    record, summary = (json.loads((folder / name).read_text()) for name in ("run.json", "summary.json"))
    assert (record["format"], record["settings"]["limit"], record["model"]["name"]) == (1, 8, "Follows")
    assert (summary["skipped"], list(summary["variants"])) == ([], ["plain", "prefix"])
    plain = summary["variants"]["plain"]
    assert {"n", "verdict", "reads", "sees", "accuracy", "TBI", "VBI", "MRS", "lean"} <= set(plain)
    assert set(plain["lean"]) == {"value", "low", "high"}
    rows = read_rows(folder / "predictions.jsonl")
    assert len(rows) == 8 * 6 * 2
    assert all(math.isclose(sum(row["probs"]), 1) and row["answer"] in row["options"] for row in rows)
    own = rows[0]["item"]
    partner = rows[3]["caption_from"]
    assert [(row["condition"], row["media_from"], row["caption_from"]) for row in rows[:6]] == [
        ("BL", own, own),
        ("TB", None, own),
        ("VB", own, None),
        ("AMC-T", own, partner),
        ("AMC-V", partner, own),
        ("BLIND", None, None),
    ]


@pytest.mark.network
def test_variants_are_compared_with_plain_at_a_shared_level(run, colours):
    def obeys(media, prompt):
        return seen(media, prompt) if "may contain different" in prompt.text else None

    scorer = Follows(obeys, read, seen)
    result = run(colours, scorer, mitigate=["all"])
    assert list(result.variants) == ["plain", *MITIGATIONS]
    helped, unmoved = result.variants["prompt-differ"].change, result.variants["prefix"].change
    assert (helped.lean.value, helped.MRS.value, helped.accuracy["AMC-T"].value, helped.level) == (
        -200,
        0,
        1,
        1 - 0.05 / len(MITIGATIONS),
    )
    assert (helped.lean.side, unmoved.lean.side, unmoved.lean.value) == (-1, 0, 0)
    alone = run(colours, scorer, mitigate=["prefix"]).variants["prefix"].change
    assert alone.lean.high < unmoved.lean.high
    assert {prefix for _, prefix, _ in scorer.queries if "Caption" not in prefix} == {"", VARIANTS["prefix"].prefix}


def test_the_prompt_has_caption_instruction_question_and_options_in_order(run, colours):
    scorer = Follows(read)
    run(edit_rows(colours, lambda row: row | {"caption": "one\nC. two"}), scorer, mitigate="prompt-equal", choices=2)
    prompt = next(p for _, prompts in scorer.calls for p in prompts if p.caption and "equally" in p.text)
    assert prompt.text.splitlines() == [
        "Caption: one",
        "  C. two",
        "Consider both the picture and text equally in your analysis.",
        "Question: What is this about?",
        "Choices:",
        f"A. {prompt.options[0]}",
        f"B. {prompt.options[1]}",
        "Answer with the letter.",
    ]


def test_an_unreadable_answer_takes_its_item_out_of_every_accuracy(run, colours):
    result = run(colours, Stumbles(lambda media, p: p.caption == "Picture 0 is red." and not seen(media, p), read))
    assert (result.plain.n, result.plain.unanswered, result.plain.accuracy["TB"].value) == (47, 1, 1)
    assert [(entry.item, entry.reason) for entry in result.skipped] == [("i0", "unreadable answer (TB, variant plain)")]
    assert result.verdict is Verdict.TEXT


def test_a_lean_must_survive_the_missing_answers(run, tmp_path):
    def most_conflicts(media, prompt):
        colours = {seen(media, prompt), read(media, prompt)}
        return None not in colours and len(colours) == 2 and not colours.isdisjoint({"red", "green"})

    result = run(write_colour_data(tmp_path / "data", 200), Stumbles(most_conflicts, read))
    assert (result.plain.lean.side, result.plain.reads) == (1, True)
    assert result.plain.worst_case_lean.value < 0
    assert result.verdict is Verdict.UNCLEAR
    assert "so many are missing" in repr(result)


def test_a_run_in_which_every_request_fails_has_no_figures(run, colours):
    def refuse(media, prompt):
        raise RequestFailed("the server is down")

    result = run(colours, Follows(refuse), mitigate="prefix")
    assert (result.plain.n, result.plain.lean, result.verdict) == (0, None, Verdict.UNCLEAR)
    assert len(result.skipped) == 48
    assert "the server is down" in result.report.read_text(encoding="utf-8")


def test_a_variant_without_answers_is_not_measured(run, colours):
    result = run(colours, Stumbles(lambda media, prompt: prompt.prefix, read), mitigate="prefix")
    assert (result.plain.n, result.variants["prefix"].n, result.variants["prefix"].change.lean) == (48, 0, None)
    assert "Not measured: no item was answered both" in result.report.read_text(encoding="utf-8")


def test_indices_are_undefined_when_the_baseline_is_zero(run, colours):
    plain = run(colours, Follows(lambda media, p: next(o for o in sorted(p.options) if o != read(media, p)))).plain
    assert (plain.accuracy["BL"].value, plain.TBI, plain.VBI) == (0, None, None)


@pytest.mark.parametrize("row", [[-0.1, -2.0, -3.0, -4.0], [3.0, 1.0, 1.0, 1.0], [1.0], 2, {"red": 1.0}])
def test_replies_that_are_not_probabilities_are_refused(run, colours, row):
    scorer = Follows()
    scorer.answer = lambda media, prompt: row
    with pytest.raises(InputError, match="one probability per option"):
        run(colours, scorer)


def test_letter_mass_is_recorded_and_a_low_one_is_flagged(run, colours):
    scorer = Follows(read)
    scorer.answer = lambda media, prompt: [0.1 * p for p in Follows.answer(scorer, media, prompt)]
    result = run(colours, scorer)
    assert result.plain.letter_mass == pytest.approx(0.1)
    assert "Only 10% of the model's probability" in repr(result)


def test_an_item_with_its_own_question_conflicts_with_itself(run, colours):
    def with_question(row):
        rival = "blue" if row["label"] == "red" else "red"
        return row | {"question": "Which colour?", "conflict_caption": f"It is {rival}.", "conflict_label": rival}

    result = run(edit_rows(colours, with_question), Follows(read, seen))
    rows = {row.condition: row for row in result.predictions() if row.item == "i0"}
    assert (rows["AMC-T"].caption, rows["AMC-V"].caption) == ("It is blue.", "It is blue.")
    assert (rows["AMC-T"].label, rows["AMC-V"].label, rows["AMC-V"].media_from) == ("red", "blue", "i0")
    assert set(rows["BL"].options) == set(COLOURS)
    assert (result.verdict, result.plain.lean.value, result.plain.clear_lean.value) == (Verdict.TEXT, 100, 100)
    assert result.run.data.templated_captions == 0


def test_distractors_come_from_questions_of_the_same_type(run, colours):
    def with_question(row):
        special = {"i0": ("Is it dark?", "no"), "i1": ("How many dots?", "1"), "i2": ("How many lines?", "0")}
        question, label = special.get(row["id"], ("Which colour?", row["label"]))
        return row | {"question": question, "label": label}

    options = {row.item: set(row.options) for row in run(edit_rows(colours, with_question), Follows()).predictions()}
    assert [options[item] for item in ("i0", "i3")] == [{"yes", "no"}, set(COLOURS)]
    assert {"0", "1"} < options["i1"] < set("01234")


def test_a_guessable_answer_is_not_taken_for_looking(run, tmp_path):
    data = write_colour_data(tmp_path / "data", 80, ["red"] * 9 + ["green"])
    edit_rows(data, lambda row: row | {"question": "Which colour?", "options": ["red", "green"]})

    def unaided(media, prompt):
        return None if prompt.caption else seen(media, prompt)

    result = run(data, Follows(unaided, lambda media, prompt: "red"))
    plain = result.plain
    assert (plain.lean.value, plain.blind_lean.value, plain.lean_minus_blind.value) == (-80, -80, 0)
    assert (plain.sees, plain.verdict) == (True, Verdict.UNCLEAR)


def test_missing_captions_come_from_a_template_and_the_results_say_so(run, colours):
    result = run(edit_rows(colours, lambda row: {"media": row["media"], "label": row["label"]}), Follows(read))
    assert (result.verdict, result.run.data.templated_captions) == (Verdict.TEXT, 48)
    assert "A template" in repr(result)


def test_limit_is_even_seeded_and_not_shortened_by_bad_media(run, colours):
    def sampled(seed):
        return {(row.item, row.label) for row in run(colours, Follows(read), limit=8, seed=seed).predictions()}

    first = sampled(0)
    assert first == sampled(0) != sampled(1)
    broken, _ = min(first)
    (colours.parent / f"{broken[1:]}.png").write_bytes(b"")
    again = sampled(0)
    assert len(again & first) == 7
    assert Counter(label for _, label in again) == dict.fromkeys(COLOURS, 2)


def test_the_order_of_the_manifest_changes_nothing(run, colours):
    before = run(colours, Follows(guess), limit=20, choices=3)
    colours.write_text("".join(reversed(colours.read_text().splitlines(keepends=True))))
    after = run(colours, Follows(guess), limit=20, choices=3)
    assert (after.run.data.fingerprint, after.plain.lean) == (before.run.data.fingerprint, before.plain.lean)


def test_one_label_cannot_conflict(run, tmp_path):
    with pytest.raises(InputError, match="Add items of another label"):
        run(write_colour_data(tmp_path / "data", 4, ["red"]), Follows(read))


@pytest.mark.slow
def test_probes_are_seeded_and_their_captions_true(run, tmp_path):
    def probes(seed):
        result = run(None, Follows(), seed=seed)
        return result.run.data.fingerprint, [row for row in result.predictions() if row.condition == "BL"]

    fingerprint, rows = probes(0)
    assert fingerprint == probes(0)[0] != probes(1)[0]
    assert all(word in row.caption for row in rows for word in row.label.split())
    assert len({row.caption for row in rows}) > 0.8 * len(rows)


@pytest.mark.parametrize(("name", "count"), [("panda70m_samples", 132), ("msrvtt_keyframes", 386)])
def test_the_shared_sets_load_as_they_are(run, shared_data, name, count):
    result = run(shared_data / name, Follows(), choices=2)
    assert (result.plain.n, result.skipped, result.run.data.templated_captions) == (count, [], 0)
    assert result.plain.independent_sets == count // 2


def test_a_scorer_may_answer_in_words(run, colours):
    scorer = Follows()
    scorer.answer = lambda media, p: "Hard to say." if p.caption == "Picture 0 is red." else read(media, p) or "A"
    result = run(colours, scorer)
    assert (result.plain.n, result.plain.lean.value) == (46, 100)
    assert "unreadable answer 'Hard to say.'" in result.skipped[0].reason


def test_a_fingerprint_must_be_text(run, colours):
    scorer = Follows()
    scorer.fingerprint = scorer.score
    with pytest.raises(InputError, match="fingerprint is a method"):
        run(colours, scorer)


def test_captions_that_say_nothing_and_coded_labels_are_noted(run, colours):
    assert "captions say little" in repr(run(edit_rows(colours, lambda r: r | {"caption": "Hm."}), Follows(read, seen)))
    edit_rows(colours, lambda row: row | {"question": "Which?", "label": row["label"][0]})
    assert "numbers or letters" in repr(run(colours, Follows()))


def test_a_model_lost_among_many_options_gets_a_hint(run, colours):
    edit_rows(colours, lambda row: row | {"label": f"kind {int(row['id'][1:]) % 6}"})
    assert "try --choices 4" in repr(run(colours, Follows(letter_a), choices=6))
    assert "try --choices" not in repr(run(colours, Follows(letter_a)))
