"""VQA questions: reading, splitting and scoring them. Nothing here needs torch."""
