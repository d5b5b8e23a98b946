"""How labels are spelt: folder names as words, and spellings that are one label to a reader."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

INVISIBLE = "[\u00ad\u200b\u200e\u200f\u2060\ufeff]"
BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[ _\u2010-]+(?=[^\W\d_])|(?<=[^\W\d_])[_-]+(?=\d)")  # not a minus or a range
YES_AND_NO = (
    *(("yes", "no"), ("true", "false"), ("oui", "non"), ("ja", "nein"), ("ja", "nee"), ("sí", "no"), ("sì", "no")),
    *(("sim", "não"), ("да", "нет"), ("はい", "いいえ"), ("是", "否"), ("是", "不是"), ("네", "아니요")),
)

CLASS_ID = re.compile(r"^(?:n\d{8}[-_ ]|\d{3}\.)(?=[^\W\d_])")  # as in ImageNet and Stanford Dogs, or CUB and Caltech
UNDERSCORES = re.compile(r"(?<!\d)_+|_+(?!\d)")  # not in 18_25
SMALL = r"[^\W\d_A-Z]"
CAMEL_CASE = re.compile(
    rf"(?<=\w{SMALL})(?<!^..)(?<!Mc)(?<!Mac)(?<!^mac)(?=[A-Z])"  # not iPhone, LeBron, McDonalds or macOS
    rf"|(?:(?<=[A-Z]{{2}})|(?<={SMALL}A))(?=[A-Z]{SMALL}{{2}})"  # TVRemote and RidingABike, but not SUVs
)


def spelling(label: str) -> str:
    """Reduce a label to what it shares with its other spellings."""
    return BETWEEN_WORDS.sub(" ", re.sub(INVISIBLE, "", unicodedata.normalize("NFKC", label)).casefold().rstrip("."))


def are_opposites(one: str, other: str) -> bool:
    """Whether two spellings are a yes and its no."""
    return (one, other) in YES_AND_NO or (other, one) in YES_AND_NO


def usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map each rarer spelling of a label to its commonest. Single letters differ by case, as in handwriting."""
    usual: dict[str, str] = {}
    counts = Counter(label for label in labels if len(label) > 1).most_common()
    return {label: first for label, _ in counts if (first := usual.setdefault(spelling(label), label)) != label}


def folder_labels(names: Iterable[str]) -> dict[str, str]:
    """Give each folder's name as words. Names that would then read alike stay as they are."""
    words = {name: _as_words(name) for name in names}
    uses = Counter(map(spelling, words.values()))
    return {name: label if uses[spelling(label)] == 1 else name for name, label in words.items()}


def _as_words(name: str) -> str:
    words = UNDERSCORES.sub(" ", CLASS_ID.sub("", unicodedata.normalize("NFC", name))).split()
    # Where the words are separated already, a capital inside one is meant.
    return CAMEL_CASE.sub(" ", words[0]) if len(words) == 1 else " ".join(words) or name
