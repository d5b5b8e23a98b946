"""Does a vision-language model look, or does it only read?"""

from typing import TYPE_CHECKING

from modbias import vqa as vqa
from modbias.lazy import exports

if TYPE_CHECKING:
    from modbias.commands.ask import Answer as Answer
    from modbias.commands.ask import ask as ask
    from modbias.commands.audit import audit as audit
    from modbias.commands.compare import compare as compare
    from modbias.commands.conflicts import conflicts as conflicts
    from modbias.commands.result import AuditResult as AuditResult
    from modbias.commands.result import ComparisonResult as ComparisonResult
    from modbias.commands.result import ConflictSet as ConflictSet
    from modbias.commands.result import StudyResult as StudyResult
    from modbias.commands.result import TrainedModel as TrainedModel
    from modbias.commands.study import study as study
    from modbias.commands.train import train as train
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
    Answer="commands.ask",
    ask="commands.ask",
    audit="commands.audit",
    AuditResult="commands.result",
    compare="commands.compare",
    ComparisonResult="commands.result",
    conflicts="commands.conflicts",
    ConflictSet="commands.result",
    Figure="stats",
    InputError="errors",
    Media="data.media",
    ModelError="errors",
    Prompt="protocol.prompts",
    RequestFailed="errors",
    Scorer="protocol.scorer",
    study="commands.study",
    StudyResult="commands.result",
    train="commands.train",
    TrainedModel="commands.result",
    Verdict="protocol.verdict",
)
