"""Asking a model directly, through its stream of requests."""

from dataclasses import replace

from modbias.data.media.transforms import MediaRef
from modbias.models.base import Request


def responses(model, media, prompts, contrast=0.0):
    """In the order of the prompts."""
    shown = MediaRef.of(media)
    requests = [Request(shown, prompt, contrast) for prompt in prompts]
    answered = {id(request): response for request, response in model.respond(requests)}
    return [answered[id(request)] for request in requests]


def say(model, media, prompt, contrast=0.0):
    (response,) = responses(model, media, [replace(prompt, options=())], contrast)
    assert response.failure is None
    return response.text


def letter_probs(model, media, prompts):
    answered = responses(model, media, prompts)
    assert [response.failure for response in answered] == [None] * len(prompts)
    return [response.probs for response in answered]
