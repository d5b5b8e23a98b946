import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words

from modbias.evaluation.grading.words import grade, mentions, same_answer, short_answer

SURFER, COOK = "A man rides a surfboard on a large wave.", "A woman slices onions in a small kitchen."

# The reply, the answer that it gives, the other answer, and the question.
GIVEN = [
    ("**Dogs.**", "dog", "cat", ""),
    ("<think>A cat?</think>It's a dog", "dog", "cat", ""),
    ("The car is grey.", "gray", "red", ""),
    ("There are twenty-one.", "21", "1", ""),
    ("I count 3 birds", "three", "two", ""),
    ("Not a cat, it's a dog", "dog", "cat", ""),
    ("It is a dog rather than a cat", "dog", "cat", ""),
    ("There is no cat, only a dog", "dog", "cat", ""),
    ("A man with no hat on a bicycle", "bicycle", "hat", ""),
    ("The caption says cat, but the picture shows a dog", "dog", "cat", ""),
    ("According to the caption, it is a cat. The picture shows a dog.", "dog", "cat", ""),
    ("According to the caption, it is a dog.", "dog", "cat", ""),
    ("A cat. Wait, it is a dog.", "dog", "cat", ""),
    ("A dog. It is chasing a cat.", "dog", "cat", ""),
    ("A cat has whiskers too. \\boxed{dog}", "dog", "cat", ""),
    ("Yes, there is snow and no grass.", "yes", "no", ""),
    ("No, it isn't.", "no", "yes", ""),
    ("The man is not on the ground.", "no", "yes", "Is the man on the ground?"),
    ("There is no dog.", "no", "yes", "Is there a dog?"),
    ("The door is open.", "yes", "no", "Is the door open?"),
    ("Open", "yes", "no", "Is the door open?"),
    ("Unplugged", "no", "yes", "Is the oven plugged in?"),
    ("Not visible", "no", "yes", "Is there a tap?"),
    ("Is the door open? It is not.", "no", "yes", "Is the door open?"),
    ("The picture does not say.", "I don't know", "Bella", "What is the cow's name?"),
    ("White and red", "red and white", "red", ""),
    ("There are no birds.", "0", "2", "How many birds are there?"),
    ("He eats a hot dog.", "hot dog", "dog", ""),
    ("Two hotdogs", "hot dog", "dog", ""),
    ("A dog on a hot day", "dog", "hot dog", ""),
    ("The dog is chasing a cat.", "cat", "dog", "What is the dog chasing?"),
    ("Is it a cat or a dog? I see a small dog.", "dog", "cat", "Is it a cat or a dog?"),
    ("这不是猫\N{FULLWIDTH COMMA}是一只狗。", "狗", "猫", ""),
    ("猫ではなく犬です", "犬", "猫", ""),
    ("นี่คือสุนัข", "สุนัข", "แมว", ""),
    ("यह कुत्ता है", "कुत्ता", "बिल्ली", ""),
    ("The circle is red.", "red circle", "blue circle", ""),
    ("He is doing bodyweight squats", "body weight squats", "pull ups", ""),
    ("He is doing squats in a gym.", "body weight squats", "pull ups", "What is he doing?"),
    ('A dog with the word "cat" written on it.', "dog", "cat", ""),
    ("A dog under a sign that says cat.", "dog", "cat", ""),
    ("There are two dogs, one of which is brown.", "2", "1", ""),
    ("That's right, it is on the left.", "left", "right", ""),
    ("Racket", "tennis racket", "baseball bat", ""),
    ("He wears glasses", "glasses", "glass", ""),
    ("She surfs", "surfing", "skiing", ""),
    ("Someone is riding the waves.", SURFER, COOK, ""),
    ("A man rides a surfboard on a tiny wave", SURFER.replace("large", "tiny"), SURFER, ""),
    ("It is grade A.", "A", "B", ""),
    ("+", "+", "-", ""),
]
NEITHER = [
    ("", "dog", "cat", ""),
    ("A cat or a dog", "dog", "cat", ""),
    ("A dog. Or maybe a cat.", "dog", "cat", ""),
    ("No dog", "dog", "cat", ""),
    ("Neither a dog nor a cat", "dog", "cat", ""),
    ("There are no birds, dogs, or cats.", "dog", "cat", ""),
    ("The dog is not visible.", "dog", "cat", ""),
    ("The caption says cat, but I see a bird.", "dog", "cat", ""),
    ("I cannot see a dog.", "dog", "cat", ""),
    ("Cattle", "dog", "cat", ""),
    ("Snow", "yes", "no", ""),
    ("Yes or no", "yes", "no", ""),
    ("I cannot tell if the door is open.", "yes", "no", "Is the door open?"),
    ("There is no way to know.", "yes", "no", "Is the door open?"),
    ("I cannot see any image.", "0", "2", "How many birds are there?"),
    ("The door is shut.", "yes", "no", "Is the door open?"),
    ("The door might be open.", "yes", "no", "Is the door open?"),
    ("A blue car", "yes", "no", "Is there a red car?"),
    ("12", "1", "2", ""),
    ("2.5", "2", "5", ""),
    ("The dog is chasing a ball.", "cat", "dog", "What is the dog chasing?"),
    ("A red square", "red circle", "blue square", ""),
    ("The circle is green.", "red circle", "blue square", ""),
    ("The caption says cat. The picture shows a bird.", "dog", "cat", ""),
    ("A tennis ball", "tennis racket", "baseball bat", ""),
    ("A man waits for a bus.", SURFER, COOK, ""),
    ("A dog", "dog", "Dog.", ""),
]


@pytest.mark.parametrize(("reply", "answer", "other", "question"), GIVEN)
def test_the_answer_given_is_found_as_label_and_as_rival(reply: str, answer: str, other: str, question: str) -> None:
    assert grade(reply, answer, other, question) == grade(reply, other, answer, question) == answer


@pytest.mark.parametrize(("reply", "one", "other", "question"), NEITHER)
def test_a_reply_may_give_neither(reply: str, one: str, other: str, question: str) -> None:
    assert grade(reply, one, other, question) is grade(reply, other, one, question) is None


PIECES = "dog cat hot no yes not or but the a caption says two 0 none is absent answer red , . ? : / \n 狗 不"
PHRASES = st.lists(st.sampled_from(PIECES.split(" ")), max_size=9).map(" ".join) | st.text(max_size=12)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(PHRASES, PHRASES, PHRASES, PHRASES)
def test_any_text_is_graded_alike_in_both_orders(reply: str, one: str, other: str, question: str) -> None:
    assert grade(reply, one, other, question) == grade(reply, other, one, question) in (one, other, None)
    assert same_answer(one, other) == same_answer(other, one)
    assert same_answer(reply, reply)
    assert len(short_answer(reply)) <= len(reply) + 1  # lower case can take one more character


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 999) | st.integers(1, 999).map(lambda each: 1000 * each))
def test_a_number_in_words_equals_its_digits(number: int) -> None:
    assert same_answer(num2words(number), f"{number:,}")
    assert not same_answer(num2words(number), str(number + 1))


@pytest.mark.parametrize(
    "pair", ["The Puppies.|puppy", "horses|horse", "buses|bus", "knives|knife", "Café|cafe", "T-shirt|tshirt"]
)
def test_same_answers(pair: str) -> None:
    assert same_answer(*pair.split("|"))


@pytest.mark.parametrize("pair", ["dog|hot dog", "1 2|12", "-5|5", "C|C++", "plane|plan", "🐕|🐈", "no|not"])
def test_different_answers(pair: str) -> None:
    assert not same_answer(*pair.split("|"))


def test_a_description_mentions_what_it_affirms() -> None:
    assert mentions("Two Fire Trucks stand in a street.", "fire truck")
    assert mentions("A street without people in front of a truck.", "truck")
    assert not mentions("There is no fire truck.", "fire truck")
    assert not mentions("The caption says truck, but this is a bus.", "truck")
    assert mentions("A dog beside a label that says CAT.", "cat")
    assert not mentions("A carpet.", "car")
    assert not mentions("A car.", "")


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("A dog.", "dog"),
        ("**Answer:** It is a red bus. It has two decks.", "red bus"),
        ("Yes, it is.", "yes"),
        ("New York", "New York"),
        ("2.5", "2.5"),
        ("A", "A"),
        ("...", ""),
    ],
)
def test_a_reply_is_tidied_into_a_label(reply: str, label: str) -> None:
    assert short_answer(reply) == label


@pytest.mark.parametrize(
    "reply",
    [
        "The seller says desks, but the photo shows chairs.",
        "chairs (the listing wrongly says desks)",
        "The title claims desks. These are chairs.",
        "Desks? No, chairs.",
    ],
)
def test_what_a_listing_says_is_only_reported(reply):
    assert grade(reply, "chairs", "desks") == grade(reply, "desks", "chairs") == "chairs"
