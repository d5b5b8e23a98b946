"""Asking `modbias serve`. It applies its fix to a question's parts, so it is sent those in place of a prompt."""

import math
from dataclasses import fields
from typing import Any, NamedTuple

from modbias.models.base import Request, Response, Usage
from modbias.models.prompts import Wording, rotations


class ServedAnswer(NamedTuple):
    """What the server gave for a question. With options, it answers for all their orders at once."""

    text: str
    was_cut: bool
    usage: Usage
    reasoning: str | None
    orders: list[list[float]]  # for each order, the shares of the options as they were sent
    letter_mass: float
    source: str

    @classmethod
    def read(cls, body: dict[str, Any]) -> "ServedAnswer":
        (choice,), own = body["choices"], body["modbias"]
        usage = own["usage"] or {}
        return cls(
            text=str(choice["message"]["content"]),
            was_cut=choice["finish_reason"] == "length",
            usage=Usage(*(int(usage.get(name, 0)) for name in Usage._fields)),
            reasoning=choice["message"].get("reasoning_content"),
            orders=[list(map(float, shares)) for shares in own.get("orders", ())],
            letter_mass=float(own.get("letter_mass") or 1),
            source=str(own.get("answers_from", "text")),
        )

    def response(self, request: Request) -> Response:
        """Return the response to one order of the options, or the reply in words."""
        assert request.source
        options, shown = request.source.options, request.prompt.options
        if not options:
            return Response.in_words(self.text, self.usage, self.was_cut)._replace(reasoning=self.reasoning)
        orders = rotations(options, request.source.orders)
        if len(orders) == len(self.orders):
            shares = self.orders[orders.index(shown)]
        else:  # the fix has merged the orders, or the server asks another number of them
            shares = [math.fsum(each) / len(each) for each in zip(*self.orders, strict=True)]
        return Response(probs=[shares[options.index(option)] * self.letter_mass for option in shown])


def served_body(request: Request, pictures: list[str]) -> dict[str, Any]:
    """Write the messages and the field `modbias`. No other server is sent these, since a strict one would refuse."""
    source, prompt = request.source, request.prompt
    assert source
    parts: list[dict[str, Any]] = [{"type": "image_url", "image_url": {"url": picture}} for picture in pictures]
    parts += [{"type": "text", "text": prompt.caption, "untrusted": True}] if prompt.caption else []
    messages: list[dict[str, Any]] = [{"role": "system", "content": prompt.system}] if prompt.system else []
    messages.append({"role": "user", "content": [*parts, {"type": "text", "text": source.question}]})
    own = {
        "options": source.options,
        "explain": False,  # an audit asks the halves itself
        "orders": source.orders,
        "template": source.template.text,
        "brief": source.template.brief,
        "wording": {each.name: getattr(source.wording, each.name) for each in fields(Wording)},
        "is_video": source.is_video,
        "is_grey": request.media.is_blank,
        "grey": source.grey and source.grey[:3],
        "check_pictures": True,
    }
    return {"messages": messages, "modbias": own}
