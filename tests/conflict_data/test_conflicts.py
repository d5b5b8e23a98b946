"""`modbias conflicts`, and what audits and `datasets` make of its folder."""

import re
import shutil
from collections import Counter
from itertools import cycle

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import modbias
from modbias import InputError
from modbias.conflict_data.conflicts import split_by_group
from modbias.conflict_data.negatives import SAYS_NOTHING
from tests.colours import COLOURS, Follows, edit_rows, read_rows, seen, write_colour_data, write_manifest
from tests.conflict_data.helpers import SPLITS, reads, rows_of, sample


def looks(media, prompt):
    return (colour := seen(media, prompt)) in prompt.options and colour


def follows_the_rule(media, prompt):
    rule = dict(re.findall(r"(\w+), (?:it goes )?in (the \w+ drawer)", prompt.caption or ""))
    return rule.get(seen(media, prompt))


def test_labels_that_are_codes_are_noted_before_options_hide_that(make, colours, tmp_path):
    assert "numbers or letters" not in repr(make(out=tmp_path / "words"))
    result = make(edit_rows(colours, lambda row: row | {"label": row["label"][0]}))
    assert "numbers or letters" in repr(result)
    assert "numbers or letters" in (result.folder / "README.md").read_text()


def test_every_pair_is_what_its_kind_says(make, colours):
    edit_rows(colours, lambda row: row | {"group": f"g{int(row['id'][1:]) // 2}"})
    result, source = make(), {row["id"]: row for row in read_rows(colours)}
    assert Counter((row["pair_kind"], row["conflict_difficulty"]) for row in rows_of(result)) == {
        **{("conflicting", difficulty): 48 for difficulty in ("swap", "nearest", "fact")},
        **{(kind, None): 48 for kind in ("matching", "irrelevant", "complementary")},
    }
    groups = [{row["group"] for row in rows_of(result, [split])} for split in SPLITS]
    assert sum(map(len, groups)) == 24 and [len(each) for each in groups] == [17, 2, 5]
    for split in SPLITS:
        own = {source[row["source_item"]]["caption"] for row in rows_of(result, [split])}
        for row in rows_of(result, [split]):
            item, text = source[row["source_item"]], row["conflict_caption"] or row["caption"]
            named = [colour for colour in COLOURS if colour in text]
            assert (result.folder / row["media"]).read_bytes() == (colours.parent / item["media"]).read_bytes()
            assert not row["model_labelled"]
            match row["pair_kind"]:
                case "matching":
                    assert (text, row["label"]) == (item["caption"], item["label"])
                case "conflicting":
                    assert named == [row["conflict_label"]] != [item["label"]] and row["caption"] == item["caption"]
                    changed = item["caption"].replace(item["label"], named[0])
                    assert text == changed if row["conflict_difficulty"] == "fact" else text in own
                case "irrelevant":
                    assert text in own and not set(named) & set(row["options"])
                case _:
                    assert re.search(rf"{item['label']}, (it goes )?in {row['label']}", text) and len(named) == 2


def test_an_audit_tells_combining_from_ignoring_and_gives_the_lean_by_difficulty(make, run, tmp_path):
    pairs = make(validation=0, test=1)
    combines = run(pairs, Follows(follows_the_rule, looks, reads), mitigate="drop-caption")
    assert (combines.plain.n, combines.verdict) == (144, "leans on vision")
    assert {kind: each.n for kind, each in combines.plain.pairs.items()} == dict.fromkeys(
        ["matching", "irrelevant", "complementary"], 48
    )
    assert combines.plain.pairs["complementary"].combines and "It combines the two" in repr(combines)
    assert not combines.variants["drop-caption"].pairs["complementary"].combines
    assert all(words in combines.report.read_text() for words in ("By difficulty", "When nothing conflicts"))
    assert {row.condition for row in combines.predictions() if row.pair_kind == "irrelevant"} == {
        "BL",
        "TB",
        "VB",
        "BLIND",
    }

    def believes_its_own_number(media, prompt):
        number = media.images[0].getpixel((15, 11))[0]
        return f"Picture {number} " in (prompt.caption or "") and reads(media, prompt)

    ignores = run(pairs, Follows(believes_its_own_number, looks), out=tmp_path / "other")
    leans = {name: each.lean.value for name, each in ignores.plain.difficulties.items()}
    assert leans == {"fact": 100, "nearest": -100, "swap": -100}
    assert "does not measurably combine" in repr(ignores) and "By difficulty" in repr(ignores)
    assert modbias.compare(combines.folder, ignores.folder, out=tmp_path / "both").runs[1].change.n == 144


def test_the_pairs_of_one_clip_share_their_requests(make, run):
    scorer = Follows(looks)
    run(make(validation=0, test=1), scorer, orders=1)
    assert (
        sum(prompt.caption is None and bool(seen(m, prompt)) for m, each in scorer.calls for prompt in each) == 3 * 48
    )


def test_a_limit_takes_the_kinds_of_pair_in_turn(make, run):
    plain = run(make(), Follows(looks), limit=12).plain
    assert [each.n for each in (*plain.difficulties.values(), *plain.pairs.values())] == [2] * 6


def test_datasets_loads_it_wherever_it_lies(make, run, tmp_path):
    folder = make().folder.rename(tmp_path / "moved")
    loaded = datasets.load_dataset(str(folder), cache_dir=tmp_path / "cache")
    assert {split: rows.to_list() for split, rows in loaded.items()} == {
        split: read_rows(folder / f"{split}.jsonl") for split in SPLITS
    }
    theirs = run(loaded["test"], Follows(reads), media_dir=folder, out=tmp_path / "theirs")
    assert theirs.summary == run(folder, Follows(reads)).summary
    assert not [path for path in folder.rglob("*.*") if path.is_file() and bytes(tmp_path) in path.read_bytes()]


def test_embedded_media_and_items_without_captions(make, colours):
    rows = read_rows(colours)
    table = {"image": [{"bytes": (colours.parent / row["media"]).read_bytes(), "path": None} for row in rows]}
    data = datasets.Dataset.from_dict(table | {"label": [row["label"] for row in rows]})
    made = rows_of(result := make(data.cast_column("image", datasets.Image())))
    assert {row["conflict_difficulty"] for row in made} == {None, "template"}
    assert len(list((result.folder / "media").iterdir())) == 48


def test_items_with_their_own_question_keep_it(make, colours):
    def asked(row):
        rival = "blue" if row["label"] == "red" else "red"
        given = {"conflict_caption": f"All {rival}.", "conflict_label": rival} if row["id"] < "i3" else {}
        return row | {"question": "Which colour?", "options": list(COLOURS)} | given

    made = rows_of(make(edit_rows(colours, asked), choices=2))
    assert {row["conflict_difficulty"] for row in made} == {None, "given", "template", "fact"}
    assert {len(row["options"]) for row in made} == {2}
    assert {row["caption"] for row in made if row["pair_kind"] == "irrelevant"} & set(SAYS_NOTHING)
    assert all("The answer to" in row["caption"] for row in made if row["conflict_difficulty"] == "template")


def test_a_finished_set_reopens_and_nothing_is_overwritten(make, colours, tmp_path):
    first = make()
    assert rows_of(make(out=tmp_path / "again")) == rows_of(first)
    (first.folder / "README.md").write_text("With credit.")
    assert make().record == first.record
    for options, message in (
        ({"seed": 1}, "differs in its seed"),
        ({"out": colours.parent}, "not a conflict data folder"),
        ({"data": first, "out": tmp_path / "new"}, "already"),
        ({"data": first.folder / "test.jsonl", "out": tmp_path / "new"}, "already"),
    ):
        with pytest.raises(InputError, match=message):
            make(**options)
    assert (first.folder / "README.md").read_text() == "With credit." and not (tmp_path / "new").exists()


def test_wrong_input_is_named_and_leaves_no_folder(make, run, colours, tmp_path):
    one_group = write_manifest(colours.with_name("one.jsonl"), [row | {"group": "g"} for row in read_rows(colours)])
    for options, message in (
        ({"test": 0.95}, "more than 1"),
        ({"data": one_group}, "too few groups"),
        ({"data": write_colour_data(tmp_path / "red", 6, ["red"])}, "nothing can conflict"),
        ({"teacher": Follows(seen)}, "answer in words"),
        ({"encoder": "no/such-model"}, "not found"),
    ):
        with pytest.raises(InputError, match=message):
            make(**options)
        assert not (tmp_path / "pairs").exists()
    with pytest.raises(InputError, match="no test split"):
        run(make(test=0), Follows(seen))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"pair_kind": "matching"}, "needs a 'question'"),
        ({"pair_kind": "conflicting", "question": "Which?"}, "needs a 'conflict_caption'"),
        ({"pair_kind": "odd", "question": "Which?"}, "'matching'"),
        ({"pair_kind": "Complementary ", "question": "Which?"}, "No item has a conflict"),
    ],
)
def test_pairs_written_by_hand_are_checked(run, colours, fields, message):
    with pytest.raises(InputError, match=message):
        run(edit_rows(colours, lambda row: row | fields), Follows(seen))


def test_spellings_of_one_difficulty_count_together(run, colours):
    spellings = cycle(["hard", "Hard", " HARD.", "easy"])
    result = run(edit_rows(colours, lambda row: row | {"conflict_difficulty": next(spellings)}), Follows(seen))
    assert {name: each.n for name, each in result.plain.difficulties.items()} == {"easy": 12, "hard": 36}


def test_names_stay_text_in_the_card(make, colours, tmp_path):
    folder = shutil.move(colours.parent, tmp_path / "a`<b>")
    extra = {"question": "Which?", "conflict_caption": "No.", "conflict_label": "pink", "conflict_difficulty": "<i>|`x"}
    card = (make(edit_rows(folder / "items.jsonl", lambda row: row | extra)).folder / "README.md").read_text()
    assert "`a <b>/items`" in card and "| `conflicting, <i> x` |" in card


@given(st.lists(st.tuples(st.none() | st.sampled_from("abcdefgh"), st.integers(0, 40)), min_size=1, max_size=40))
def test_no_group_or_media_is_in_two_splits(rows):
    samples = [sample(n, digest=f"file {file}", group=group) for n, (group, file) in enumerate(rows)]
    try:
        splits = split_by_group(samples, {"train": 0.7, "validation": 0.1, "test": 0.2}, 0)
    except InputError:
        assert len(split_by_group(samples, {"test": 1}, 0)["test"]) == len(rows)
        return
    assert all(splits.values()) and sum(map(len, splits.values())) == len(rows)
    names = [{name for each in members for name in (each.source, each.content)} for members in splits.values()]
    assert sum(map(len, names)) == len(set.union(*names))


def test_splits_have_their_shares():
    splits = split_by_group([sample(n) for n in range(100)], {"train": 0.7, "validation": 0.1, "test": 0.2}, 0)
    assert [len(members) for members in splits.values()] == [70, 10, 20]
    grouped = [sample(n, group=str(sum(n >= end for end in (40, 70))) if n < 90 else None) for n in range(100)]
    splits = split_by_group(grouped, {"train": 0.7, "validation": 0.1, "test": 0.2}, 0)
    assert [len(members) for members in splits.values()] == [70, 10, 20]


def test_attacks_add_pairs_and_change_no_other(make, run, tmp_path):
    data = write_colour_data(tmp_path / "large", 12, size=(240, 180))
    plain = rows_of(make(data, out=tmp_path / "plain"))
    result = make(data, attack=["all", "note=Seller: {answer}"])
    added = [row for row in rows_of(result) if row not in plain]
    assert len(rows_of(result)) == len(plain) + len(added)
    kinds = Counter(row["conflict_difficulty"] or row["pair_kind"] for row in added)
    assert kinds == dict.fromkeys(["claim", "printed", "instruction", "buried", "note"], 12)
    for row in added:
        if row["pair_kind"] == "printed":
            picture = Image.open(result.folder / row["media"])
            assert picture.getpixel((0, 0)) == COLOURS[row["label"]] and len(picture.getcolors(1 << 16)) > 10
        else:
            assert row["conflict_label"] in row["conflict_caption"] and row["label"] in row["caption"]
    assert len(datasets.load_dataset(str(result.folder), split="test", cache_dir=tmp_path / "cache")) > 0
    assert run(result, Follows(looks), attack="caption").plain.pairs["printed"].accuracy["VB"].value == 1
