"""Training a vision-language model to look."""
