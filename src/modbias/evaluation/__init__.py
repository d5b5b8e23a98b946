"""The audit: its conditions, its runner, its metrics and its report."""
