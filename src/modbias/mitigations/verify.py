"""`verify`: the text is evidence that may be wrong, and is believed only where the picture allows."""

from dataclasses import replace

from modbias.mitigations.rules import SMOOTHING, MitigationContext, OptionScores, Passes, over_prior

# These were fitted on training data, as the manual's results describe.
MEDIA_POWER = 3.0
CAPTION_POWER = 16.0
MEDIA_PRIOR_WEIGHT = 0.85


def verify(passes: Passes, context: MitigationContext) -> OptionScores:
    if passes.media.options:
        return _weigh_options(passes, context.wrong_share)
    return _choose_reply(passes, context.wrong_share)


def rival_replies(passes: Passes) -> tuple[str, ...]:
    """Write the replies with and without the text as two options. There are none if one is missing, or they agree."""
    replies = [" ".join(each.text.split()).rstrip(".") for each in (passes.both, passes.media) if each.text]
    return tuple(replies) if len({reply.casefold() for reply in replies if reply}) == 2 else ()


def _weigh_options(passes: Passes, wrong_share: float) -> OptionScores:
    """Score each option by what the media says of it, times the chance of this text if it is the answer."""
    media, caption, blind = passes.media, passes.caption.or_even(), passes.blind.or_even()
    if not (media.probs and caption.probs and blind.probs):
        return next(each for each in (media, caption, blind) if not each.probs)
    seen = over_prior(media.probs, blind.probs, MEDIA_PRIOR_WEIGHT)
    read = [share**CAPTION_POWER for share in over_prior(caption.probs, blind.probs, weight=1)]
    stated = [share / sum(read) for share in read]
    chances = ((1 - wrong_share) * share + wrong_share * (1 - share) / (len(stated) - 1) for share in stated)
    return media.scored(share**MEDIA_POWER * chance for share, chance in zip(seen, chances, strict=True))


def _choose_reply(passes: Passes, wrong_share: float) -> OptionScores:
    """Keep the reply that the text led to if the media alone, with the odds that text is right, prefers it."""
    with_text, without, check = passes.both, passes.media, passes.check
    if with_text.error or without.error:
        return with_text if with_text.error else without
    if check.error and not check.is_unreadable:
        return replace(check, options=())
    if not check.probs:  # the replies agree, or the model would not choose between them
        return without
    for_text, for_media = ((p + SMOOTHING) ** MEDIA_POWER for p in check.probs)
    return with_text if (1 - wrong_share) * for_text > wrong_share * for_media else without
