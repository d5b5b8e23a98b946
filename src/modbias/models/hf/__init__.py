"""The back end for transformers models, which run in this process."""
