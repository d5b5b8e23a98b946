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


class Speaks(Follows):
    """Answers in words too."""

    def __init__(self, *senses, reply="It is {}."):
        super().__init__(*senses)
        self.reply, self.said = reply, []

    def say(self, media, prompt, contrast):
        self.said.append(prompt)
        answer = next(filter(None, (sense(media, prompt) for sense in self.senses)), None)
        return self.reply.format(answer) if answer else "I cannot see any image."
