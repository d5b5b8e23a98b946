from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias.models.endpoint.arrival import arrived
from modbias.models.endpoint.model import DROPPED
from modbias.models.prompts import write_prompt
from tests.models.endpoint.helpers import PROMPT, USUAL, error, outcomes

PASSAGE = "Some words about other things. " * 1000
LONG = [write_prompt(PASSAGE, "Which?", PROMPT.options), replace(PROMPT, system=PASSAGE)]


def overflows(request):
    return len(request.system + request.text) > 10_000


@pytest.mark.parametrize("long", LONG, ids=["caption", "system"])
def test_prompts_of_very_different_lengths_share_one_control(connect, server, long):
    model = connect()
    server.requests.clear()
    assert outcomes(model, [PROMPT, long, write_prompt(None, "Which?", PROMPT.options)]) == [USUAL] * 3
    assert [overflows(request) for request in server.requests if not request.pictures] == [True]


@pytest.mark.parametrize("long", LONG, ids=["caption", "system"])
def test_a_prompt_that_overflows_the_context_costs_no_other(connect, server, long):
    model = connect()
    server.fault = lambda request: request.pictures.clear() if overflows(request) else None
    assert outcomes(model, [PROMPT, long]) == [USUAL, DROPPED.failure]
    server.fault = lambda request: error(400, "Too long") if overflows(request) else None
    short, refused = outcomes(model, [PROMPT, long])
    assert short == USUAL and "Too long" in refused.message


@given(st.dictionaries(st.integers(1, 3000), st.booleans(), min_size=1), st.integers(64, 1000), st.integers(1, 8))
def test_exactly_the_prompts_that_lost_a_picture_are_found(keeps, picture, pictures):
    def without(prompt):
        return 12 + len(prompt.text) // 4 + (pictures - 1) * picture

    prompts = [write_prompt("word " * words, "Which?", ()) for words in keeps]
    counts = [without(prompt) + picture * kept for prompt, kept in zip(prompts, keeps.values(), strict=True)]
    assert arrived(prompts, counts, pictures, without) == list(keeps.values())
