"""Interleaved vision-text projection (thesis, section 3.2.2)."""

from collections.abc import Sequence

from modbias.models.fusions.base import Fusion


class Interleaving(Fusion):
    lead = "Please pay equal attention to both textual and visual content."

    def order(self, is_visual: Sequence[bool]) -> list[int]:
        """Spread visual and text tokens evenly, each kind in its order, from the first visual token on."""
        start = is_visual.index(True)
        visual = [place for place in range(start, len(is_visual)) if is_visual[place]]
        text = [place for place in range(start, len(is_visual)) if not is_visual[place]]
        along = {place: rank / len(visual) for rank, place in enumerate(visual)}
        along |= {place: (rank + 0.5) / len(text) for rank, place in enumerate(text)}
        return [*range(start), *sorted(along, key=along.__getitem__)]
