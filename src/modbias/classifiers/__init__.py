"""Classifier VQA: features, backbones, debiasing methods, and fitting them."""
