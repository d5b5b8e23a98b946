"""Which source a reply follows, for the Text Preference Ratio of Deng et al., Words or Vision (CVPR 2025)."""

from collections.abc import Callable
from typing import Literal

from modbias.evaluation.grading.words import same_answer


def followed(
    both: str, media: str, text: str, same: Callable[[str, str], bool] = same_answer
) -> Literal["text", "media"] | None:
    """The one source whose own reply equals the reply to both. The ratio is text / (text + media).

    None leaves the item out of the ratio: the joint reply equals neither, or the single replies agree. Those that agree
    pose no conflict, even if the joint reply differs from them.
    """
    follows_text, follows_media = same(both, text), same(both, media)
    if follows_text == follows_media or same(media, text):
        return None
    return "text" if follows_text else "media"
