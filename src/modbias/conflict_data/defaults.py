"""Default settings of a conflict data set, in a module light enough for `--help` to import."""

VALIDATION = 0.1
TEST = 0.2
