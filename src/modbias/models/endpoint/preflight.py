"""Before a run: which options a server takes, and whether pictures reach its model."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from multiprocessing.pool import ThreadPool
from typing import Any

from PIL import Image

from modbias.models.endpoint.client import BAD_REQUEST, RATE_LIMITED, Client, RequestParams, ServerError
from modbias.models.endpoint.completions import BUDGET_FIELDS, Completion
from modbias.models.endpoint.pictures import data_url
from modbias.models.prompts import Prompt, write_prompt
from modbias.utils.errors import InputError

# Each from the most wanted to the least. Reasoning models take only the last of some, or of all.
TEMPERATURES: tuple[dict[str, Any], ...] = ({"temperature": 0}, {})
LOGPROBS: tuple[dict[str, Any], ...] = (*({"logprobs": True, "top_logprobs": top} for top in (20, 5)), {})
OWN_FIELD = re.compile(r"max_tokens|max_completion_tokens|temperature|logprobs")
PROBE_TOKENS = 16  # some gateways refuse fewer
ASKED = "Which is a colour?", ("blue", "table")
QUESTION = Prompt("", write_prompt(None, *ASKED).text, None, ())
PICTURE_SIDE = 448
LEAST_TOKENS_A_PICTURE = 16  # more than a note such as "[image omitted]" takes


def only_model(client: Client) -> str:
    try:
        names = client.models()
    except ServerError as error:
        raise _explained(client, error, "Give --model the name of a model on it") from None
    if len(names) != 1:
        raise InputError(f"{client.address} has {len(names)} models ({', '.join(names[:10])}). Name one with --model.")
    return names[0]


def negotiate_params(
    client: Client, model: str, pictures: list[str], most_tokens: int
) -> tuple[RequestParams, Completion]:
    """Find the richest fields that the server takes, and its reply to them, with the budget that it took.

    A picture goes along, since some give no logprobs with one. Some want a budget above that set aside for thinking.
    """
    refusals = []
    for tokens, params in product(dict.fromkeys((PROBE_TOKENS, most_tokens)), _candidate_params(client.extra_body)):
        try:
            reply = client.complete(model, QUESTION, pictures, params, tokens)
        except ServerError as error:
            # OpenAI answers 403 to a request for the logprobs of a reasoning model.
            if error.status not in BAD_REQUEST and not (error.status == 403 and params.fields.get("logprobs")):
                raise _explained(client, error, "Check --model and the server's log") from None
            refusals.append(error)
        else:
            return params, reply
    clearest = min(refusals, key=lambda error: (error.status == 403, bool(OWN_FIELD.search(str(error)))))
    suspects = "--model, --extra-body" if client.extra_body else "--model"
    vision = ", and that the model takes pictures" if pictures else ""
    raise _explained(client, clearest, f"Check {suspects} and the server's log{vision}")


def _candidate_params(extra_body: dict[str, Any]) -> Iterator[RequestParams]:
    """Yield the fields to try, best first. The user's override ours, and null removes one."""
    names = [name for name in BUDGET_FIELDS if extra_body.get(name)] or BUDGET_FIELDS
    tried = []
    for temperature, logprobs, name in product(TEMPERATURES, LOGPROBS, names):
        fields = temperature | (logprobs if extra_body.get("logprobs", True) else {}) | extra_body
        kept = {field: value for field, value in fields.items() if value is not None and field not in BUDGET_FIELDS}
        if (params := RequestParams(name, kept)) not in tried:
            tried.append(params)
            yield params


def plain_pictures(count: int) -> list[str]:
    """Make test pictures of one size, as frames are, since some servers merge those."""
    return [data_url(Image.new("RGB", (PICTURE_SIDE,) * 2, (4 * n, 90, 160))) for n in range(count)]


def check_reply(client: Client, probe: Callable[[list[str]], Completion], pictures: list[str]) -> Completion:
    """Require that the test question gets some reply."""
    try:
        reply = probe(pictures)
    except ServerError as error:
        advice = "Use --layout grid, which sends one" if pictures[1:] else "Check its log"
        raise _explained(client, error, advice, f"{len(pictures)} picture(s)" if pictures else "a request") from None
    if not reply.prompt_tokens and not reply.text:
        advice = "Raise --max-tokens" if reply.was_cut else "Check --model and the server's log"
        raise InputError(f"{client.address} gave an empty reply, even with {reply.budget:,} tokens. {advice}.")
    return reply


def check_pictures(
    client: Client, probe: Callable[[list[str]], Completion], frames: int, concurrency: int
) -> tuple[int, Completion]:
    """Require that each picture adds to the prompt's tokens. Return the cost of one, and the reply with it."""
    pictures, counts = plain_pictures(frames), sorted({0, 1, min(2, frames), frames - 1, frames})
    with ThreadPool(min(concurrency, len(counts))) as pool:
        checked = pool.imap(lambda count: check_reply(client, probe, pictures[:count]), counts)
        replies = dict(zip(counts, checked, strict=True))
    if not all(reply.prompt_tokens for reply in replies.values()):
        raise InputError(
            f"{client.address} reports no usage.prompt_tokens, so nothing shows that pictures reach the model. "
            "Turn usage reporting on, or run the model locally."
        )

    tokens = {count: reply.prompt_tokens for count, reply in replies.items()}
    first = tokens[1] - tokens[0]
    for fewer, more in pairwise(tokens):
        if (tokens[more] - tokens[fewer]) / (more - fewer) < max(LEAST_TOKENS_A_PICTURE, first / 4):
            fix = "Use --layout grid, or raise its context size" if fewer else "Use a model and a server that take them"
            raise InputError(
                f"{client.address} drops pictures: it counts {tokens[fewer]} prompt tokens with {fewer} of them and "
                f"{tokens[more]} with {more}. {fix}."
            )
    return first, replies[1]


def _explained(client: Client, error: ServerError, otherwise: str, sent: str = "a request") -> InputError:
    key = "Put its key in a variable, and name that with --api-key-env"
    advice = {
        None: "Check the address, and that the server is up",
        401: key,
        403: key,
        404: "Check --model and the address, which usually ends in /v1",
        RATE_LIMITED: "Check its quota, or try later",
    }
    return InputError(f"{client.address} did not take {sent} ({error}). {advice.get(error.status, otherwise)}.")
