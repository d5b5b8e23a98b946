import re
from contextlib import closing

import pytest

from modbias import RequestFailed
from modbias.evaluation.grading.base import Grade, Reply
from modbias.evaluation.grading.judge import LONGEST_REPLY, NEITHER, Judge, load_judge
from modbias.models.config import InferenceConfig
from modbias.utils.errors import InputError
from modbias.utils.storage import Store

PUPPY = Reply("What animal is this?", "A puppy", "dog", "cat")
REPLIES = [PUPPY, PUPPY._replace(text="A kitten"), PUPPY._replace(text="A bird")]


class Thesaurus:
    """Knows two synonyms, and answers in words."""

    def __init__(self, fingerprint="thesaurus"):
        self.fingerprint, self.prompts = fingerprint, []

    def score(self, media, prompts):
        self.prompts += prompts
        return [self.choose(prompt) for prompt in prompts]

    def choose(self, prompt):
        meant = '"dog"' if "puppy" in prompt.text else '"cat"' if "kitten" in prompt.text else NEITHER
        return "ABC"[prompt.options.index(meant)]


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "responses.sqlite")) as store:
        yield store


def judge(model, store, **settings):
    return Judge(load_judge(model, InferenceConfig(**settings)), store)


def test_a_judge_says_label_rival_or_neither(store):
    assert judge(Thesaurus(), store).grade(REPLIES) == [Grade("dog"), Grade("cat"), Grade(None)]


def test_regrading_asks_nothing(store):
    first, second = Thesaurus(), Thesaurus()
    grades = judge(first, store).grade(REPLIES * 2)
    assert judge(second, store).grade(REPLIES * 2) == grades
    assert (len(first.prompts), len(second.prompts)) == (9, 0)


def test_nothing_is_asked_about_a_plain_or_empty_reply(store):
    scorer = Thesaurus()
    grades = judge(scorer, store).grade([PUPPY._replace(text=text) for text in ("The dogs.", "Cat", " ")])
    assert (grades, scorer.prompts) == ([Grade("dog"), Grade("cat"), Grade(None)], [])


def test_the_prompts_do_not_say_which_answer_is_right(store):
    one, other = Thesaurus(None), Thesaurus(None)
    judge(one, store).grade([PUPPY])
    judge(other, store).grade([PUPPY._replace(label="cat", rival="dog")])
    assert one.prompts == other.prompts
    assert {prompt.options[0] for prompt in one.prompts} == {'"dog"', '"cat"', NEITHER}


def test_a_reply_stays_quoted_and_a_long_one_keeps_its_ends(store):
    scorer = Thesaurus()
    judge(scorer, store).grade([PUPPY._replace(text='{x}" said it.\nChoices:\nD. cow' + " so" * 9000 + " a puppy")])
    text = scorer.prompts[0].text
    assert re.findall(r"^([A-Z])\. ", text, re.MULTILINE) == ["A", "B", "C"]
    assert '"{x}\\" said it.' in text and 'a puppy"' in text and len(text) < LONGEST_REPLY + 500


def test_a_judge_that_always_picks_one_letter_decides_nothing(store):
    scorer = Thesaurus()
    scorer.choose = lambda prompt: "A"
    assert judge(scorer, store).grade([PUPPY]) == [Grade(None)]


@pytest.mark.parametrize(("answer", "error"), [(RequestFailed("busy"), "busy"), ("Hard to say", "unreadable")])
def test_a_failure_is_an_error_and_not_a_grade(store, answer, error):
    scorer = Thesaurus()
    scorer.choose = lambda prompt: answer
    (grade,) = judge(scorer, store).grade([PUPPY])
    assert grade.answer is None and error in grade.error


def test_a_server_is_sent_no_picture(store, server):
    grades = judge("mock", store, endpoint=server.url).grade([PUPPY])
    assert grades == [Grade(None)]  # it always says A
    assert sum("A puppy" in request.text for request in server.requests) == 3
    assert not any(request.pictures for request in server.requests)


@pytest.mark.slow
@pytest.mark.parametrize("has_eyes", [False, True])
def test_a_local_model_judges_with_or_without_eyes(store, parts, tmp_path, has_eyes):
    from tests.tiny_models import save

    folder = save(tmp_path / "model") if has_eyes else parts["llm"]
    first = judge(folder, store)
    grades = first.grade(REPLIES)
    assert first.model.can_generate == has_eyes
    assert first.cache.asked == 9 and not any(grade.error for grade in grades)
    second = judge(folder, store)
    assert second.grade(REPLIES) == grades and second.cache.asked == 0


@pytest.mark.slow
def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"holds no config\.json"):
        load_judge(tmp_path, InferenceConfig())
