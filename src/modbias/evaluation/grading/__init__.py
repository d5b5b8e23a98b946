"""Grading answers in words: does a reply give the label, the rival, or neither?"""
