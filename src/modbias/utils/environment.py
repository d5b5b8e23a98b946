"""What a launcher, such as torchrun, has told this process."""

import os


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE") or 1)


def is_main_process() -> bool:
    return process_count() < 2 or os.environ.get("RANK", "0") == "0"
