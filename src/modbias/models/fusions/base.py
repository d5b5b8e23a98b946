"""The base class of fusions. By itself it changes nothing, which is `mlp`: the model's own projector."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from modbias.utils.errors import InputError, first_line


class Fusion(torch.nn.Module):
    """Changes or reorders visual tokens. It is given only the prompt, so an answer cannot reach them."""

    lead = ""  # a text before the media, which a new model learns with and saves
    reads_prompt = False  # whether `forward` depends on the text's tokens. It may not depend on their order.

    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, visual: torch.Tensor, text: torch.Tensor) -> torch.Tensor:
        """The visual tokens, from the projector's output and the embeddings of the prompt's other tokens."""
        return visual

    def order(self, is_visual: Sequence[bool]) -> list[int]:
        """The places of the tokens up to the end of the user's words, in the order in which they are to be read."""
        return list(range(len(is_visual)))

    def load(self, file: Path) -> None:
        """Load the weights, if the fusion has any."""
        try:
            self.load_state_dict(load_file(file) if self.state_dict() else {})
        except (OSError, SafetensorError, RuntimeError) as error:
            raise InputError(f"{file} did not load: {first_line(error):.200}. Copy it again.") from error
