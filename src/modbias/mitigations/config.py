"""Options that say how a model's answers are scored and mitigated."""

from modbias.models.config import EncoderConfig
from modbias.utils.config import option

CONTRAST_WEIGHT = 0.7  # fitted on training data, as the manual's results describe


class MitigationConfig(EncoderConfig):
    contrast_weight: float = option("For --mitigate contrast, from 0 to 1.", "W", default=CONTRAST_WEIGHT, ge=0, le=1)
    orders: int | None = option("Rotations of the options to ask.", "N", default=None, shown="one per option", ge=1)
