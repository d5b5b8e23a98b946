"""`modbias export`: merge a trained model, check the result against it, and write a folder that needs no modbias."""

import json
import shlex
from pathlib import Path

from transformers import PreTrainedConfig

from modbias.data.config import MediaConfig
from modbias.evaluation.result import AuditResult
from modbias.finetuning.exporting.checks import Answers, answers_of, check_export, require_kept
from modbias.finetuning.exporting.config import ExportOptions
from modbias.finetuning.exporting.merging import kept_shares, save_merged
from modbias.finetuning.exporting.record import ExportRecord, new_folder
from modbias.finetuning.exporting.result import ExportedModel, export_card
from modbias.finetuning.record import CARD, CURVES, TrainingFolder
from modbias.finetuning.result import loss_chart
from modbias.models.config import ModelConfig
from modbias.models.hf.exported import EXPORT
from modbias.models.hf.faults import explain_load_error, explain_out_of_memory
from modbias.models.hf.loading import Checkpoint, find_checkpoint, load_adapter
from modbias.models.hf.origins import Origin, find_origin
from modbias.models.hf.runtime import quiet
from modbias.models.hf.trained import RECORD, TRAINED_ON, TrainedFolder, TrainedOn
from modbias.reporting.terminal import announce
from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.utils.folders import read_stored
from modbias.utils.redaction import redact_model_path, redact_path
from modbias.utils.storage import write_atomically


@command(ExportOptions)
@explain_out_of_memory("merge in float32", "Free some, or give another --device.")
@quiet()
def export(options: ExportOptions) -> ExportedModel:
    """Write a trained model as a whole one that transformers opens: merged weights, its processor and a model card.

    Wrong input raises `InputError`, and a merged model that does not answer as the adapter does raises `ModelError`.
    Nothing is written then.
    """
    origin = find_origin(options.model)
    folder, metadata = _mergeable(origin)
    training, seen = TrainingFolder(folder).read_record(), read_stored(TrainedOn, folder / TRAINED_ON)
    audit = _audit_of(origin, options.audit) if options.audit else None
    settings = training.settings.pick(*MediaConfig.names()) | options.pick("device", "trust_remote_code")
    source = find_checkpoint(options.model, ModelConfig(**settings, dtype="float32"))
    with new_folder(options.out) as draft:
        announce(f"Merging {options.model}", options.progress)
        kept, wanted = _merge(source, options, draft, training.settings)
        announce("Checking the merged model", options.progress)
        record = ExportRecord(
            trained=metadata.model_copy(update={"base": metadata.base and redact_model_path(metadata.base)}),
            revision=origin.revision,
            dtype=options.dtype,
            kept=kept,
            gap=check_export(draft, source, training.settings.layout, wanted),
            processor_options=source.chat.options,
            thinking=source.chat.thinking,
        )
        as_written = json.loads((folder / RECORD).read_bytes(), object_hook=_redacted)  # without later defaults
        write_atomically(draft / RECORD, json.dumps(as_written, indent=1))
        write_atomically(draft / TRAINED_ON, seen.model_dump_json())
        write_atomically(draft / CURVES, loss_chart(training))
        write_atomically(draft / CARD, export_card(record, training, metadata.base, audit))
        write_atomically(draft / EXPORT, record.model_dump_json(indent=1))
    return ExportedModel(options.out, record)


def _mergeable(origin: Origin) -> TrainedFolder:
    if origin.merged:
        raise InputError(f"{origin.name} is exported already. Use it as it is, or give the folder that train wrote.")
    if not origin.trained:
        raise InputError(f"{origin.name} is not a model from modbias train. Give the folder that train wrote.")
    serve = f"Run it with: {shlex.join(['modbias', 'serve', '--model', origin.name])}"
    if (fusion := origin.trained.metadata.fusion) != "mlp":
        raise InputError(f"The {fusion} fusion is code in modbias, and cannot be merged into weights. {serve}")
    base, commit = origin.base_at
    with explain_load_error(base, f"transformers cannot open {base}", "Check the connection, or download it again"):
        config, _ = PreTrainedConfig.get_config_dict(base, revision=commit)
    if config.get("quantization_config"):
        raise InputError(f"The base of {origin.name} is quantised, so merging would round the training away. {serve}")
    return origin.trained


def _audit_of(origin: Origin, run: Path) -> AuditResult:
    audit = AuditResult.open(run)
    if audit.run.model.get("revision") != origin.revision:
        again = shlex.join(["modbias", "audit", "DATA", "--model", origin.name])
        raise InputError(f"{run} is not an audit of the weights in {origin.name}. Make one with: {again}")
    if not audit.plain.n:
        raise InputError(f"{run} has no figures, since no item was answered. Give --audit another run.")
    return audit


def _redacted(fields: dict[str, object]) -> dict[str, object]:
    """Shorten any path that a setting such as --where holds."""
    return {name: redact_path(value) if isinstance(value, str) else value for name, value in fields.items()}


def _merge(
    source: Checkpoint, options: ExportOptions, draft: Path, shown: MediaConfig
) -> tuple[dict[str, float], Answers]:
    """Save the merged model, and return what rounding keeps and the adapter's answers. The weights are then freed."""
    adapted = load_adapter(source.base_model(), str(source.origin.adapter))
    wanted = answers_of(adapted.get_base_model(), source.chat, shown.layout)
    require_kept(kept := kept_shares(adapted), options.dtype)
    save_merged(adapted, source.chat, options.dtype, draft)
    return kept, wanted
