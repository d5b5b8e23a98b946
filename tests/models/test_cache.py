"""The stream of requests, and the cache that keeps its responses."""

import random
from contextlib import closing
from dataclasses import dataclass

import pytest
from PIL import Image

from modbias import Media, ModelError
from modbias.data.media.transforms import GREY, MediaRef, Transform
from modbias.models.base import Failure, FailureKind, Model, Request, Response, Usage
from modbias.models.cache import ResponseCache
from modbias.models.custom import CustomModel
from modbias.models.prompts import write_prompt
from modbias.utils.storage import Store
from tests.colours import Weighs

RED, BLUE = (MediaRef.of(Media((Image.new("RGB", (8, 8), colour),))) for colour in ("red", "blue"))
PROMPT = write_prompt(None, "Which?", ("red", "blue"))


@dataclass(frozen=True)
class Rotate(Transform):
    degrees: int

    def __call__(self, media):
        return Media(tuple(image.rotate(self.degrees) for image in media.images))


@dataclass(frozen=True)
class Tilt(Rotate):
    pass


class Fixed(Model):
    def __init__(self, response, breaks_after=None):
        self.response, self.breaks_after, self.asked = response, breaks_after, 0

    def respond(self, requests):
        for request in list(requests):
            if self.asked == self.breaks_after:
                raise ModelError("gone")
            self.asked += 1
            yield request, self.response


class Shuffled(CustomModel):
    def respond(self, requests):
        answered = list(super().respond(requests))
        return iter(random.Random(0).sample(answered, len(answered)))


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "responses.sqlite")) as store:
        yield store


def test_the_key_covers_every_transform_with_its_fields_and_their_order():
    steps = [(), (Rotate(90),), (Rotate(180),), (Tilt(90),), (GREY,), (GREY, Rotate(90)), (Rotate(90), GREY)]
    assert len({Request(RED.then(*each), PROMPT).key for each in steps}) == len(steps)
    assert Request(RED.then(Rotate(90)), PROMPT).key != Request(BLUE.then(Rotate(90)), PROMPT).key
    assert Request(RED, PROMPT).key != Request(RED, PROMPT, contrast=0.5).key


def test_grey_of_one_shape_is_asked_once_and_never_decoded(store):
    scorer, unreadable = Weighs(1, 1), MediaRef("other pixels", RED.shape, decode=None)
    ResponseCache(store, "a").ask(CustomModel(scorer), [Request(each.blank(), PROMPT) for each in (unreadable, BLUE)])
    assert [media.images[0].getpixel((0, 0)) for media, _ in scorer.calls] == [(128, 128, 128)]


def test_a_later_run_gets_every_part_of_a_response_back(store):
    response = Response(text="B", reasoning="Not A.", probs=[0.25, 0.5], usage=Usage(70, 3))
    ResponseCache(store, "a").ask(Fixed(response), [Request(RED, PROMPT)])
    assert ResponseCache(store, "a").get(Request(RED, PROMPT)) == response
    assert ResponseCache(store, "b").get(Request(RED, PROMPT)).failure.kind is FailureKind.NOT_ASKED


def test_a_failure_is_asked_again_by_the_next_run_and_not_by_this_one(store):
    model, requests = Fixed(Response(failure=Failure(FailureKind.TRUNCATED, "cut"))), [Request(RED, PROMPT)]
    cache = ResponseCache(store, "a")
    assert cache.ask(model, requests) == cache.ask(model, requests) == [model.response]
    assert model.asked == 1
    ResponseCache(store, "a").ask(model, requests)
    assert model.asked == 2


def test_what_was_answered_before_a_model_broke_is_kept(store):
    requests = [Request(RED, PROMPT), Request(BLUE, PROMPT)]
    with pytest.raises(ModelError):
        ResponseCache(store, "a").ask(Fixed(Response(text="A"), breaks_after=1), requests)
    assert [request in ResponseCache(store, "a") for request in requests] == [True, False]


def test_the_order_of_the_responses_changes_no_prediction(run, colours, tmp_path):
    in_order = run(colours, Weighs(1, 2), mitigate="contrast", out=tmp_path / "in-order")
    shuffled = run(colours, Shuffled(Weighs(1, 2)), mitigate="contrast")
    assert list(shuffled.predictions()) == list(in_order.predictions())
    assert shuffled.run.queries_asked == in_order.run.queries_asked


def test_only_the_end_of_a_long_reasoning_is_stored(store):
    model = Fixed(Response(text="B", reasoning="Hmm. " * 20_000 + "So B."))
    (stored,) = ResponseCache(store, "a").ask(model, [Request(RED, PROMPT)])
    assert stored.text == "B" and stored.reasoning.endswith("So B.") and len(stored.reasoning) <= 2000


def test_a_reply_that_is_cut_inside_a_character_is_stored(store):
    response = Response(text="B \ud83d")
    assert ResponseCache(store, "a").ask(Fixed(response), [Request(RED, PROMPT)]) == [response]
