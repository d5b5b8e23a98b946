import sys

AVERAGING = """
import atexit, pathlib, torch
from modbias.training.distributed import DistributedContext

def say_if_connected():
    threads = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
    print("gloo runs" if any("gloo_runloop" in name for name in threads) else "gloo rests")

atexit.register(say_if_connected)
distributed = DistributedContext(None, None)
both, one, neither = weights = [torch.nn.Parameter(torch.ones(2)) for _ in range(3)]
((distributed.rank + 1) * both + (4 * one if distributed.rank else 0)).sum().backward()
distributed.average_gradients(weights)
say_if_connected()  # a thread has its name once it has worked
assert (distributed.size, both.grad.tolist(), one.grad.tolist(), neither.grad) == (2, [1.5, 1.5], [2, 2], None)
try:
    distributed.on_each(lambda: 1 / (1 - distributed.rank))
except Exception as error:
    print("failed:", error)
"""


def test_gradients_and_errors_are_shared_among_processes(python):
    done = python(AVERAGING, processes=2)
    assert (done.returncode, done.stdout.count("division by zero")) == (0, 2), done.stderr
    if sys.platform == "linux":  # a thread that outlives Python aborts the process now and then
        assert (done.stdout.count("gloo runs"), done.stdout.count("gloo rests")) == (2, 2)
