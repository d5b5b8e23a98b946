"""Models by name: folders, adapters and remote code."""

import json
import os

import numpy as np
import pytest
from peft import PromptTuningConfig
from safetensors.torch import save_file
from transformers import AutoProcessor

from modbias import InputError
from modbias.evaluation.config import AuditConfig
from modbias.models.hf.devices import choose_device, choose_dtype
from modbias.models.hf.loading import find_checkpoint, wrap_loaded
from tests.models.hf.helpers import CLIPS, PROMPTS, save_adapter
from tests.responses import letter_probs
from tests.tiny_models import (
    llava,
    qwen,
    save,
)


def test_a_loaded_model_takes_no_device(run, colours):
    model, processor = llava()
    with pytest.raises(InputError, match="Move a loaded one yourself"):
        run(colours, model, processor=processor, dtype="bfloat16")


def test_a_saved_model_gets_no_old_answers_once_it_is_saved_anew(run, colours, tmp_path):
    def asked():
        return run(colours, tmp_path / "model", limit=2, device="cpu").run

    save(tmp_path / "model")
    first, second = asked(), asked()
    assert (second.queries_asked, second.model) == (0, first.model)
    weights = tmp_path / "model" / "model.safetensors"
    before = weights.stat()
    save(tmp_path / "model")
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))  # as a copy that keeps times does
    assert asked().queries_asked == first.queries_asked > 0


def test_device_and_number_type():
    assert choose_dtype(choose_device("cpu")) == "float32"
    with pytest.raises(InputError, match="--device cannot be 'cuda:99'"):
        choose_device("cuda:99")


@pytest.mark.parametrize(
    ("config", "engine"),
    [(None, "tree"), (PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3), "generate")],
)
def test_an_adapter_answers_as_under_peft(tmp_path, config, engine):
    base = save(tmp_path / "base", llava if config else qwen)
    adapted = save_adapter(base, tmp_path / "adapter", config)
    bare, vlm = (find_checkpoint(str(name), AuditConfig(device="cpu")).load() for name in (base, tmp_path / "adapter"))
    found = letter_probs(vlm, CLIPS[0], PROMPTS[:3])
    chat = vlm.runner.chat
    probs = adapted(**chat.inputs(CLIPS[0], "", PROMPTS[0].text)).logits[0, -1].softmax(-1).detach()
    np.testing.assert_allclose(found[0], [probs[tokens].sum() for tokens in chat.letter_tokens[:3]], rtol=1e-3)
    assert not np.allclose(found, letter_probs(bare, CLIPS[0], PROMPTS[:3]), rtol=1e-2)
    loaded = wrap_loaded(adapted, AutoProcessor.from_pretrained(base), AuditConfig())
    np.testing.assert_allclose(letter_probs(loaded, CLIPS[0], PROMPTS[:3]), found, rtol=1e-3)
    assert vlm.details["engine"] == loaded.details["engine"] == engine


@pytest.mark.slow
def test_a_changed_adapter_or_base_gets_no_old_answers(run, colours, tmp_path):
    def asked():
        return run(colours, tmp_path / "adapter", limit=2).run.queries_asked

    save_adapter(save(tmp_path / "base"), tmp_path / "adapter")
    first = asked()
    assert asked() == 0
    save_adapter(tmp_path / "base", tmp_path / "adapter")
    assert asked() == first
    save(tmp_path / "base")
    assert asked() == first


def test_an_adapter_that_does_not_fit_is_refused(run, colours, tmp_path):
    save_adapter(save(tmp_path / "base"), tmp_path / "adapter")
    save(tmp_path / "base", qwen)
    with pytest.raises(InputError, match="does not load onto its base"):
        run(colours, tmp_path / "adapter")
    (tmp_path / "base").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="names a missing base"):
        run(colours, tmp_path / "adapter")


REMOTE_CODE = """
from pathlib import Path
from transformers import LlavaConfig, LlavaForConditionalGeneration

Path({mark!r}).touch()

class OwnConfig(LlavaConfig):
    model_type = "own"

class OwnModel(LlavaForConditionalGeneration):
    config_class = OwnConfig
"""


def test_remote_code_runs_only_when_asked_for(run, colours, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, mark = save(tmp_path / "own"), tmp_path / "ran"
    (folder / "own.py").write_text(REMOTE_CODE.format(mark=str(mark)))
    save_file(llava()[0].state_dict(), folder / "model.safetensors")  # under the names that the class itself uses
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | own))
    with pytest.raises(InputError, match="--trust-remote-code"):
        run(colours, folder)
    assert not mark.exists()
    assert run(colours, folder, limit=2, trust_remote_code=True).plain.n == 2
    assert mark.exists()
