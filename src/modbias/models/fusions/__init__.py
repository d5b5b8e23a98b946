"""How visual tokens meet the prompt: the three ways of the thesis, section 3.2."""

from modbias.models.fusions.base import Fusion
from modbias.models.fusions.cross_attention import CrossAttention
from modbias.models.fusions.ivtp import Interleaving

FUSIONS: dict[str, type[Fusion]] = {"mlp": Fusion, "ivtp": Interleaving, "cross-attention": CrossAttention}
