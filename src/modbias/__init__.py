"""Does a vision-language model look, or does it only read?"""

from typing import TYPE_CHECKING

from modbias import vqa as vqa
from modbias.lazy import exports

if TYPE_CHECKING:
    from modbias.commands.audit import audit as audit
    from modbias.commands.compare import compare as compare
    from modbias.commands.result import AuditResult as AuditResult
    from modbias.commands.result import ComparisonResult as ComparisonResult
    from modbias.data.media import Media as Media
    from modbias.errors import InputError as InputError
    from modbias.errors import ModelError as ModelError
    from modbias.errors import RequestFailed as RequestFailed
    from modbias.protocol.prompts import Prompt as Prompt
    from modbias.protocol.scorer import Scorer as Scorer
    from modbias.protocol.verdict import Verdict as Verdict
    from modbias.stats import Figure as Figure

__getattr__, __dir__ = exports(
    __name__,
    audit="commands.audit",
    AuditResult="commands.result",
    compare="commands.compare",
    ComparisonResult="commands.result",
    Figure="stats",
    InputError="errors",
    Media="data.media",
    ModelError="errors",
    Prompt="protocol.prompts",
    RequestFailed="errors",
    Scorer="protocol.scorer",
    Verdict="protocol.verdict",
)
