"""The debiasing methods. Each amends the lesson that a batch teaches, and has an entry in the catalogue."""
