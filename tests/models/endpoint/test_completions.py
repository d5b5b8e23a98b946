import math

import pytest

from tests.models.endpoint.helpers import budgets, looks, one, says


def test_letter_probabilities_are_added_over_spellings(audit):
    result = audit()
    assert looks(result)
    assert result.plain.letter_mass == pytest.approx(math.exp(-0.5) + math.exp(-1.5))
    assert (result.run.model["name"], result.run.model["answers_from"]) == ("mock", "probabilities")


@pytest.mark.parametrize(
    ("change", "source"),
    [
        (lambda request: {"logprobs": None}, "text"),
        (lambda request: {"logprobs": {"content": None}}, "text"),
        (lambda request: {"logprobs": None} if request.number % 3 == 2 else {}, "probabilities and text"),
    ],
)
def test_text_is_parsed_where_probabilities_do_not_serve(audit, server, change, source):
    server.edit = lambda request, reply: reply["choices"][0].update(change(request))
    result = audit()
    assert looks(result)
    assert result.run.model["answers_from"] == source


@pytest.mark.parametrize(
    "content", ["B", "B.", "B. red", "B) red\n\nThe caption says blue. A is wrong.", "B\nQuestion: Next?\nAnswer: A"]
)
def test_entries_that_decode_alike_are_added_in_one_request(connect, server, content):
    server.edit = says(content, [("B", -0.4), ("A", -2), (" B", -3), ("B", -4), ("A", -9999), ("A", None)])
    assert one(connect()) == pytest.approx([math.exp(-2), math.exp(-0.4) + math.exp(-3) + math.exp(-4)])
    assert len(budgets(server)) == 1


@pytest.mark.parametrize(
    "top",
    [
        [("B", -9999), ("A", -9999)],
        [("B", -9999), ("A", -8)],
        [("B", 0), ("A", 0)],
        [("B", -1), ("A", -1), ("C", -1)],
        [("B", -5), ("A", -5)],
        [("A", -0.1), ("B", -3)],
        [("A", -0.1)],
        [("B", 14.0), ("A", 9.0)],
        [("B", math.nan), ("A", -3)],
    ],
)
def test_placeholder_logprobs_give_way_to_the_text(connect, server, top):
    server.edit = says("B", top)
    assert one(connect()) == "B"


def test_a_server_that_samples_may_draw_the_less_likely_letter(connect, server):
    server.edit = says("B", [("A", -0.4), ("B", -1.2)])
    assert one(connect(extra_body={"temperature": 1})) == pytest.approx([math.exp(-0.4), math.exp(-1.2)])


@pytest.mark.parametrize(
    "content",
    [
        "A red card",
        "A blue wall, I think. So the answer is A.",
        "A. blue: ruled out.\nB. red: fits.\nAnswer: B",
        "A. blue: fits.\nB. red: ruled out.\nAnswer: A",
        "A. blue\nFinal answer: red",
    ],
)
def test_a_first_token_that_is_not_the_answer_gives_no_probabilities(connect, server, content):
    server.edit = says(content, [("A", -0.1), ("B", -3)])
    assert one(connect()) == content
    assert len(budgets(server)) == 1


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_is_read_only_where_it_is_all_of_a_finished_reply(connect, server, field):
    model = connect()
    server.edit = says("A", [("A", -0.1), ("B", -3)], **{field: "A red wall, or B?"})
    assert one(model) == "A"
    server.edit = says(None, **{field: "B"})
    assert one(model) == "B"
    server.edit = says(None, finish="length", **{field: "B"})
    assert "cut off" in str(one(model))
