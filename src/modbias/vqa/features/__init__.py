"""Region features: from published files, or from photos."""
