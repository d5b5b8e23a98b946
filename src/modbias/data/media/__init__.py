"""Decoding pictures and videos into what a model is shown."""
