"""The command line as a script that logs each training step, and that is killed at the step which DIE_AT names."""

WATCHED_CLI = """
import os, signal
from modbias import cli
from modbias.training import trainer

trainer.SECONDS_BETWEEN_SAVES = 0
load, step = trainer.Trainer.load, trainer.Trainer.step

def log(self, name, value, mode="a"):
    with open(f"{name}-{self.distributed.rank}", mode) as file:
        print(value, file=file)

def watched_load(self, rows):
    log(self, "sizes", len(rows))
    return load(self, rows)

def watched_step(self, batch):
    if str(self.progress.step) == os.environ["DIE_AT"]:
        os.kill(os.getpid(), signal.SIGKILL)
    log(self, "steps", self.progress.step)
    step(self, batch)
    log(self, "weights", sum(each.sum().item() for each in self.parameters), "w")

trainer.Trainer.load, trainer.Trainer.step = watched_load, watched_step
cli.main()
"""
