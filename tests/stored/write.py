"""Write one small example of each kind of stored data into an archive. Run it with the release to be kept.

python -m tests.stored.write tests/stored/format-1.tar.gz
"""

import json
import os
import sys
import tarfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import modbias
from modbias import vqa
from tests.colours import Follows, Weighs, read, seen, write_colour_data
from tests.tiny_models import save

FUSIONS = ("mlp", "ivtp", "cross-attention")
QUIET = {"progress": False}
ASKED = {"question": "Which colour?", "caption": "It is blue.", "option": ["red", "blue"]}


def write_audits():
    scorer = Weighs(2, 3)
    scorer.fingerprint = "1"
    modbias.audit("data", model=scorer, out="run", mitigate=["contrast", "prefix"], max_text_lean=10, **QUIET)
    modbias.audit("data", model=Follows(seen, read), out="other-run", **QUIET)
    modbias.compare("run", "other-run", out="comparison")
    modbias.conflicts("data", out="pairs", validation=0.25, test=0.25, **QUIET)


def write_models():
    torch.manual_seed(0)
    save(Path("base"))
    recipe = {"model": "base", "steps": 3, "rank": 2, "learning_rate": 0.01} | QUIET
    for fusion in FUSIONS:
        modbias.train("data", out=fusion, fusion=fusion, mix="conflict", **recipe)
    modbias.study("data", "data", out="study", arm="mlp-conflict", audit_seed=0, audit_limit=4, **recipe)
    return {fusion: modbias.ask("data/0.png", model=fusion, **ASKED, **QUIET).probs for fusion in FUSIONS}


def write_vqa():
    vqa.generate(out="shapes", questions=30)
    vqa.split("shapes", out="vqa-split")
    vqa.train("vqa-split", out="vqa-run", epochs=2, width=8, **QUIET)
    return vqa.ask("vqa-run", "shapes/images/1.png", "Is there a star?").ranked


def without_owner(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(archive):
    with TemporaryDirectory() as folder, TemporaryDirectory() as cache, chdir(folder):
        os.environ["MODBIAS_CACHE"] = cache
        write_colour_data(Path("data"), 24)
        write_audits()
        Path("answers.json").write_text(json.dumps(write_models() | {"vqa": write_vqa()}))
        # Records name their base and their photos by absolute paths, which would tie the archive to one machine.
        for file in Path().rglob("*"):
            if file.suffix in (".json", ".md"):
                file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(".", filter=without_owner)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
