"""The options of `modbias export`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from modbias.models.config import Dtype
from modbias.utils.config import Accepts, CommandOptions, ModelName, UserPath, option, user_path

_RunFolder = Annotated[Path, BeforeValidator(lambda run: getattr(run, "folder", run)), AfterValidator(user_path)]
OptionalRun = Accepts[Any, _RunFolder | None]  # a folder, or what `audit` returned


class ExportOptions(CommandOptions):
    """The arguments of `modbias export`."""

    model: ModelName = option("A model from `train`.", kw_only=False)
    out: UserPath = option("A new or empty folder.", "DIR")
    audit: OptionalRun = option("An audit of that model, whose figures go on the card.", "RUN", default=None)
    dtype: Dtype = option(
        "float32, bfloat16 or float16. Half precision is refused if it rounds the training away.",
        "NAME",
        default="float32",
    )
    device: str = option("Where to merge and check, at four bytes a weight.", "NAME", default="cpu")
    trust_remote_code: bool = option("Run the code that comes with the base model.", default=False)
