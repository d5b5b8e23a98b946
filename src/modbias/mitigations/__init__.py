"""Fixes that need no training, as a wrapper around any model."""
