"""Scorers that the audit's tests share."""

from tests.colours import Follows


class Stumbles(Follows):
    def __init__(self, when, *senses):
        super().__init__(*senses)
        self.when = when

    def answer(self, media, prompt):
        return None if self.when(media, prompt) else super().answer(media, prompt)


def known(*senses, fingerprint="v1"):
    scorer = Follows(*senses)
    scorer.fingerprint = fingerprint
    return scorer
