"""The results of classifier VQA, for the terminal and as a page."""
