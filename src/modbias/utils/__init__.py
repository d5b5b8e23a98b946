"""Errors, storage, output folders, statistics and configuration, shared by every product."""
