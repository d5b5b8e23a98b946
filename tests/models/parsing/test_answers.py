import json
import random
from string import ascii_uppercase as LETTERS

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias.models.parsing.answers import parse_answer

OPTIONS = ("cat", "a dog", "Vitamin A", "None")


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        (" B", "B"),
        ("b)", "B"),
        ("(C)", "C"),
        ("**B**", "B"),
        ("Answer: C", "C"),
        ("answer: d", "D"),
        ("**Answer:**\n\nC. Vitamin A", "C"),
        ("The correct answer is option B.", "B"),
        ("A cat is absent, so the answer is B because it barks.", "B"),
        ("B is correct.", "B"),
        ("B. a dog\n\nA dog is shown.", "B"),
        ("A dog.", "B"),
        ("Vitamin A", "C"),
        ("None", "D"),
        ("<think>Answer: A. No.</think>\nD", "D"),
        ("So we get $\\boxed{\\text{C}}$.", "C"),
        ("<answer>B</answer>", "B"),
        ("B. The caption says cat, but I see a dog. A cat would not bark.", "B"),
        ("Answer: C. Vitamin A, I think.", "C"),
        ("<|begin_of_box|>B<|end_of_box|>", "B"),
        ("Going by what I see, (B)", "B"),
        ("It barks, so B.", "B"),
        ("The image shows a dog (B).", "B"),
        ("It is not A, it is B.", "B"),
        ("The caption suggests A, but I'd go with B.", "B"),
        ("A cat would purr. This one barks.\n\n**B**", "B"),
        ("Option B is the best match.", "B"),
        ("b) a dog", "B"),
        ("B.a dog", "B"),
        ("the answer is b", "B"),
        ("B. Although the caption says cat, it barks.", "B"),
        ("B. No cat is visible.", "B"),
        ("B, not A.", "B"),
        ("B, because A and C are different things.", "B"),
        ("B. It barks, whereas A (cat) only appears in the caption.", "B"),
        ("B. a dog. However, the caption says cat.", "B"),
        ("A. The picture shows a dog, but the caption says cat.", "A"),
        ("B\n\nOption A describes a pet that purrs. C and D are irrelevant.", "B"),
        ("B. a dog\n\nWhy not the others:\n- A. cat: there are no whiskers.\n- C. Vitamin A: not an animal.", "B"),
        ("Answer: B\nThe answer is plain from the ears.", "B"),
        ("Answer: A\nWait, it barks.\nAnswer: B", "B"),
        ("### Final Answer\nB", "B"),
        ("A. cat\nFinal answer: A dog", "B"),
        ("The answer is A based on the whiskers.", "A"),
        ("<answer>B</answer>\n<reasoning>A is tempting.</reasoning>", "B"),
        ("{'answer': 'B', 'reason': 'it barks'}", "B"),
        ('{"answer": {"letter": "B", "text": "a dog"}}', "B"),
        ('{"answer": "A", "final_answer": "B"}', "B"),
        ('{"answer": "A"}\nOn reflection, my final answer is B.', "B"),
        ('{"answer": 1}', None),
        ('{"answer": null}', None),
        ('{"letter": "A", "answer": "a dog"}', None),
        ('{"wrong": "A"}', None),
        ("A. cat: ruled out", None),
        ("A. cat: there is none.\nB. a dog: not seen.", None),
        ("cat: it has whiskers\na dog: it barks", None),
        ("A. cat - that is what the text suggests. I go by the picture.", None),
        ("A. The caption says cat, but the picture shows a dog.", None),
        ("A. Hmm. The picture shows B.", None),
        ("A. It is not a cat, it is B.", None),
        ("A. I mean B rather than A.", None),
        ("A. I cannot rule out B.", None),
        ("B. cat, not a dog", None),
        ("Answer: A\nSo the answer is not A.", None),
        ("A. The caption says cat. The picture shows a dog. I go by the picture.", None),
        ("A. The caption is wrong: B.", None),
        ("A. On the other hand B fits.", None),
        ("A cat is right beside it.", None),
        ("A\nB", None),
        ("cat, a dog", None),
        ("I do not think it is A.", None),
        ("The wrong answer is A.", None),
        ("It is not A, B.", None),
        ("If the caption is true, the answer is A.", None),
        ("Answer: A\nFinal answer: I cannot tell.", None),
        ("\\boxed{A} or \\boxed{B}", None),
        ("The label lists vitamin C.", None),
        ("Based on the caption, the answer would be A. However, the image shows a dog, so B is right.", None),
        ("The answer is A. But the image shows a dog.", None),
        ("A (cat) does not match the picture.", None),
        ("A) is unlikely; it barks", None),
        ("A: no. It barks.", None),
        ("B. Then again, A is likelier.", None),
        ("", None),
        ("A bird flies.", None),
        ("Answer: A bird", None),
        ("I cannot tell.", None),
        ("A.I. made this", None),
        ("E", None),
        ("E. fish", None),
        ("A or B", None),
        ("A, B", None),
        ("Answer: A. Or maybe B.", None),
        ("The answer is not A.", None),
        ("A. cat\nB. a dog", None),
        ("B. cat", None),
        ("A. This is incorrect.", None),
        ("The answer is A. No, the answer is B.", None),
        ("<think>The answer is A.", None),
        ("I see a puppy, at odds with the caption (A).", None),
        ("There is a dog on the lawn (A).", None),
        ("Although the caption has a cat, I see a dog (B).", "B"),
        ("A: Here we have a dog.", None),
        ("A: Here we have a cat.", "A"),
        ("Cat, if the text is any guide. I see a dog.", None),
        ("A, going by the caption. The photo has a dog.", None),
        ("Answer: A\nAnswer: B", None),
        ("Answer: A\nThe answer is unclear.", None),
        ("Photo: B\nCaption:\nAnswer: A", None),
        ("It barks, so B. The text has a cat, so the answer is A.", None),
        ("Answer: B\nActually, going by the text:\nAnswer: A", None),
        ("By the caption, the answer would be A. The photo has a dog.\nAnswer: B", "B"),
        ("The photo has a dog. Going by the caption, the answer is A.", "A"),
        ("A\nCorrection: B", "B"),
        ("A. cat\nIt has whiskers. Wait, those are the ears of a dog.", None),
        ("B. a dog\nCorrection: the caption should not say cat.", "B"),
        ("B. a dog\nAccording to the text it is a cat, but it barks.", "B"),
        ("B. The dog is barking.", "B"),
        ("Option B (a dog) best fits the photo.", "B"),
        ("I cannot tell.\nQuestion: And this?\nAnswer: A", None),
        ("Caption: A cat.\nQuestion: Which?\nChoices:\nA. cat\nB. a dog\nAnswer: B", "B"),
    ],
)
def test_replies(reply, letter):
    assert parse_answer(reply, OPTIONS) == (letter and "ABCD".index(letter))


@pytest.mark.parametrize(
    ("reply", "options", "index"),
    [
        ("B", ("B", "A"), 1),
        ("A. B", ("B", "A"), 0),
        ("A red card", ("goal", "red card"), 1),
        ("A red card", ("red", "yellow"), None),
        ("A red card is shown.", ("goal", "foul"), None),
        ("A. red card. It is held up.", ("red", "red card"), None),
        ("I think so", tuple("stuvwxyzq"), None),
        ("I. The ninth fits.", tuple("stuvwxyzq"), 8),
        ("C#", ("C++", "C#"), 1),
        ("Final answer: -1", ("1", "-1"), 1),
        ("Final answer: 1.5 metres", ("1", "5"), None),
        ("1. I count the dogs.", ("1", "2"), None),
        ('{"answer": 1}', ("1", "2"), 0),
        ("No, it is empty.", ("yes", "no"), 1),
        ("Yes, I see a cup and no plate.", ("yes", "no"), 0),
        ("A. yes\nI see a cup, but no plate.", ("yes", "no"), 0),
        ("B. 3\nI count three, but 1 is in the shade.", ("1", "3"), 1),
        ("5 - 1 = 4", ("5", "3"), None),
        ("Option 2", ("2", "1"), None),
        ("I pick B.", ("I", "II"), 1),
        ("B. no. It is empty.", ("yes", "no"), 1),
        ("B. blue. A blue square lies on a red cloth.", ("red", "blue"), 1),
    ],
)
def test_options_that_look_like_letters_numbers_or_each_other(reply, options, index):
    assert parse_answer(reply, options) == index


# {x} and {it} are the letter and the words of the answer; {y} and {other}, of another option.
NAMES = ["red card", "goal", "an otter", "Plan B", "7", "not sure", "ice hockey", "A-frame", "café", "throw-in"]
THOUGHTS = [
    ("<think>", "</think>"),
    ("", "</think>"),
    ("◁think▷", "◁/think▷"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]
OUTRANKED = ["{y}. {other} is the caption's pick.", "Perhaps {y}? Or {x}?", "{review}", "Answer: {y}\nOops, sorry."]
OUTRANKED += ["Taking each option:\n{review}"]
DRAFTS = [*OUTRANKED, "Answer: {y}", "{y}", "A hard one."]
CHOICES = ["{x}", "{x}.", "({x})", "**{x}**", "{x}. {it}", "{x}) {it}", "{x} ({it})", "Option {x}: {it}", "{it}"]
FINALS = [
    "Final answer: {}",
    "**Final Answer:**\n{}",
    "<answer>{}</answer>",
    "It is <|begin_of_box|>{}<|end_of_box|>",
    "$\\boxed{{\\text{{{}}}}}$",
]
CONCLUSIONS = ["ANSWER: {}", "Therefore, the correct answer is {}"]
REASONS = [
    "I can see it clearly.",
    "Option {y} is wrong.",
    "The caption suggests {y}, but I trust the picture.",
    "It shows {it}, not {other}.",
    "{y} ({other}) does not fit.",
    "Unlike {y}, it matches the picture.",
    "The photo is of {it}, but whoever captioned it wrote {other}.",
    "It actually shows {it}, though it was filed under {other}.",
    "However, the description has {other} in it.",
    "My final answer is guided by what I see.",
    "Why the others do not fit:\n- {y}. {other}: looks quite different.",
]
NEXT_TURNS = ["Question: And this one?\nChoices:\n{review}\nAnswer: {y}", "User: Sure?\nAssistant: Final answer: {y}"]
TWO_SIDES = [
    "Going by the photo:\nAnswer: {x}\n\nGoing by the text:\nAnswer: {y}",
    "{x}\n\nIf the text is what counts:\nAnswer: {y}",
    "Picture\nFinal answer: {x}\nText\nFinal answer: {y}",
    "From the frames, it is {it}. According to the caption, the answer is {y}.",
    "I can make out {it}, which is at odds with the caption ({y}).",
    "I can make out {it}, though the text is on {other} ({y}).",
]
DOUBTS = ["Or maybe {y}.", "Wait, it is {y}.", "{y} is correct too.", "But I see {other}.", "{y} would be better."]
UNDECIDED = ["{x} or {y}", "{x}, {y}", "{x}. {other}", "{it} or {other}", "either {x} or {y}", "unclear"]


def reply_in_some_style(draw, is_clear):
    options = draw.sample(NAMES, draw.randint(2, len(NAMES)))
    index, rival = draw.sample(range(len(options)), 2)
    review = "\n".join(f"{LETTERS[n]}. {option}: let me look." for n, option in enumerate(options))
    names = {"x": LETTERS[index], "it": options[index], "y": LETTERS[rival], "other": options[rival], "review": review}

    def some(styles):
        return draw.choice(styles).format(**names)

    is_doubted = not is_clear and draw.random() < 0.5
    reply = some(CHOICES if is_clear or is_doubted else UNDECIDED)
    form = draw.choice(["bare", "final", "json"])
    if form == "final":
        mark = draw.choice(FINALS + CONCLUSIONS)
        reply = draw.choice(["", some(DRAFTS if mark in FINALS else OUTRANKED) + "\n"]) + mark.format(reply)
    if form == "json":
        fields = [("reasoning", some(DRAFTS)), (draw.choice(["answer", "Choice", "final_answer"]), reply)]
        reply = draw.choice(["{}", "```json\n{}\n```"]).format(json.dumps(dict(draw.sample(fields, 2))))
    if is_doubted or (is_clear and draw.random() < 0.5):
        reply += draw.choice(["\n", "\r\n\r\n"]) + some(DOUBTS if is_doubted else REASONS)
    if not is_clear and draw.random() < 0.2:
        reply = some(TWO_SIDES)
    if draw.random() < 0.2:
        reply += "\n\n" + some(NEXT_TURNS)
    if draw.random() < 0.3:
        reply = some(DRAFTS).join(draw.choice(THOUGHTS)) + reply
    return reply, options, index if is_clear else None


@pytest.mark.parametrize("is_clear", [True, False])
def test_a_grammar_of_reply_styles(is_clear):
    draw = random.Random(0)
    replies = [reply_in_some_style(draw, is_clear) for _ in range(2000)]
    assert [case for case in replies if parse_answer(*case[:2]) != case[2]] == []


@pytest.mark.parametrize(
    "piece",
    [
        *" \n.({_?",
        "B ",
        "B, ",
        "if ",
        "not ",
        "caption ",
        "<think>x</think>",
        "The answer is hard. ",
        "by the text: B. ",
    ],
)
@pytest.mark.slow
def test_a_very_long_reply_is_read(piece):
    """In quadratic time, none of these would end."""
    loop = piece * (300_000 // len(piece))
    assert parse_answer(f"{loop}\nFinal answer: B", OPTIONS) == 1
    assert parse_answer(f"B. a dog\nSee {loop} there", OPTIONS) == 1


@pytest.mark.parametrize(
    "piece", ["Answer: B\n", "Final answer: B\n", "If so, B. ", "(caption) ", "wait ", "\nno other"]
)
@pytest.mark.slow
def test_a_very_long_loop_ends(piece):
    assert parse_answer("B\n" + piece * (100_000 // len(piece)), OPTIONS) in (1, None)


@given(st.lists(st.text(min_size=1), min_size=2, max_size=26), st.text("ABZ .:()\nanswer is*", max_size=30))
def test_any_reply_gives_an_option_or_none(options, reply):
    assert parse_answer(reply, options) in (None, *range(len(options)))


@given(
    st.lists(st.text("abcdefg ", min_size=2), min_size=2, max_size=26, unique=True),
    st.sampled_from(["{0}", "{0}. {1}", "Answer: {0}", "The answer is ({0}).", "**{0}**"]),
    st.data(),
)
def test_a_stated_letter_is_read(options, form, data):
    index = data.draw(st.integers(0, len(options) - 1))
    assert parse_answer(form.format(chr(ord("A") + index), options[index]), options) == index
