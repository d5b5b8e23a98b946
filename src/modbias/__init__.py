"""Does a vision-language model look, or does it only read?"""

from typing import TYPE_CHECKING

from modbias import vqa as vqa
from modbias.utils.environment import exports

if TYPE_CHECKING:
    from modbias.conflict_data.conflicts import conflicts as conflicts
    from modbias.conflict_data.result import ConflictSet as ConflictSet
    from modbias.data.media.frames import Media as Media
    from modbias.evaluation.ask import Answer as Answer
    from modbias.evaluation.ask import ask as ask
    from modbias.evaluation.audit import AuditResult as AuditResult
    from modbias.evaluation.audit import audit as audit
    from modbias.evaluation.compare import ComparisonResult as ComparisonResult
    from modbias.evaluation.compare import compare as compare
    from modbias.evaluation.metrics.core import Verdict as Verdict
    from modbias.finetuning.result import TrainedModel as TrainedModel
    from modbias.finetuning.study.report import StudyResult as StudyResult
    from modbias.finetuning.study.runner import study as study
    from modbias.finetuning.train import train as train
    from modbias.models.custom import Scorer as Scorer
    from modbias.models.prompts import Prompt as Prompt
    from modbias.utils.errors import InputError as InputError
    from modbias.utils.errors import ModelError as ModelError
    from modbias.utils.errors import RequestFailed as RequestFailed
    from modbias.utils.stats import Figure as Figure

__getattr__, __dir__ = exports(
    __name__,
    Answer="evaluation.ask",
    ask="evaluation.ask",
    audit="evaluation.audit",
    AuditResult="evaluation.audit",
    compare="evaluation.compare",
    ComparisonResult="evaluation.compare",
    conflicts="conflict_data.conflicts",
    ConflictSet="conflict_data.result",
    Figure="utils.stats",
    InputError="utils.errors",
    Media="data.media.frames",
    ModelError="utils.errors",
    Prompt="models.prompts",
    RequestFailed="utils.errors",
    Scorer="models.custom",
    study="finetuning.study.runner",
    StudyResult="finetuning.study.report",
    train="finetuning.train",
    TrainedModel="finetuning.result",
    Verdict="evaluation.metrics.core",
)
