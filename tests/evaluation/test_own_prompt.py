"""The user's own system message, template and sentence."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import modbias
from modbias import InputError
from modbias.mitigations.variants import VARIANTS
from modbias.models.prompts import Template, write_prompt
from tests.colours import Follows, read, seen
from tests.evaluation.scorers import Speaks, known

LISTING = 'You check listings.\n{media}\nSeller: {caption}\n\n{question}\n{options}\nReply as {"letter": "A"}.'
texts = st.lists(
    st.sampled_from(["{caption}", "{question}", "{media}", "{{", "}", "\\1", "\n", "A. x", "%s"]), min_size=1
)


def prompts(scorer):
    return [prompt for _, prompts in scorer.calls for prompt in prompts]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_every_request_has_the_system_message_and_the_template(run, colours, tmp_path, encoding, newline):
    (file := tmp_path / "prompt.txt").write_text(LISTING + "\n", encoding=encoding, newline=newline)
    result = run(colours, scorer := Follows(read, seen), prompt=file, system="Be fair.", choices=2, limit=4)
    assert {(each.system, each.prefix) for each in prompts(scorer)} == {("Be fair.", "You check listings.")}
    for each in prompts(scorer):
        seller = f"Seller: {each.caption or ''}\n\n"
        options = "A. {}\nB. {}".format(*each.options)
        assert each.text == f'{seller}What is this about?\n{options}\nReply as {{"letter": "A"}}.'
    assert (result.run.settings.template, result.plain.harm.value) == (LISTING, 100)


def test_another_system_message_is_asked_anew(run, colours):
    first = run(colours, known(seen), system="One.", limit=4).run.queries_asked
    assert run(colours, known(seen), system="One.", limit=4).run.queries_asked == 0
    assert run(colours, known(seen), system="Two.", limit=4).run.queries_asked == first


@given(texts.map("".join), texts.map("".join))
def test_users_text_stays_text(caption, question):
    prompt = write_prompt(caption, question, (), template=Template("<{{ caption }}>{media}[{question}]"))
    assert (prompt.prefix, prompt.text) == (f"<{caption}>", f"[{question}]")
    lines = write_prompt(caption, question, ("one", "two")).text.splitlines()
    assert [line for line in lines if line.startswith("A. ")] == ["A. one"]


def test_variants_reword_a_template_too():
    def written(variant):
        prompt = write_prompt(
            "red", "Q?", ("a",), VARIANTS[variant], Template("Seller: {caption}\n{question}\n{options}")
        )
        return prompt.prefix, prompt.text

    assert written("caption-first") == ("Seller: red", "Q?\nA. a")
    assert written("prefix") == (VARIANTS["prefix"].prefix, "Seller: red\nQ?\nA. a")
    assert written("prompt-equal") == ("", f"Seller: red\n{VARIANTS['prompt-equal'].instruction}\nQ?\nA. a")


def test_ones_own_sentence_is_ranked_gated_and_asked(run, colours):
    scorer = Follows(
        lambda media, prompt: seen(media, prompt) if "Trust {x} video." in prompt.text else None, read, seen
    )
    result = run(colours, scorer, mitigate="eyes=Trust {x} video.", gate_variant="eyes", max_harm=15)
    assert (result.gate.passed, result.summary.ranking[0].variant) == (True, "eyes")
    assert "Adds “Trust {x} video.”" in result.report.read_text()
    asked = {"caption": "blue", "option": ["red", "blue"], "model": scorer, "mitigate": "eyes=Trust {x} video."}
    said = modbias.ask(colours.parent / "0.png", "Which?", **asked)
    assert (said.mitigation, said.answer, said.both.answer) == ("eyes", "red", "blue")


def test_ask_takes_the_prompt(colours):
    scorer = Speaks(seen)
    modbias.ask(
        colours.parent / "0.png", "Q?", caption="a\nb", model=scorer, system="S", template="{caption}|{question}"
    )
    assert (scorer.said[0].system, scorer.said[0].text) == ("S", "a\nb|Q?")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (b"{question} {options}", {}, "no {caption}"),
        (b"{caption} {options}", {}, "no {question}"),
        (b"{caption} {question}", {}, "no {options}"),
        (b"{caption} {question} {options}", {"answers": "open"}, "Take it out"),
        (b"{title} {caption} {question} {options}", {}, "{title}, which nothing fills"),
        ("{caption} {question} {options}".encode("utf-16"), {}, "not UTF-8"),
        (b"x" * 100_001, {}, "over 100,000 characters"),
        (None, {}, "--prompt names a file"),
    ],
    ids=range(8),
)
def test_a_prompt_that_cannot_work_is_refused(run, colours, tmp_path, text, options, message):
    if text:
        (tmp_path / "prompt.txt").write_bytes(text)
    with pytest.raises(InputError, match=message):
        run(colours, Speaks(seen), prompt=tmp_path / "prompt.txt", **options)
