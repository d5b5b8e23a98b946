"""Loading and running transformers models."""
