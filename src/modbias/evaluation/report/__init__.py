"""An audit's results as sentences, tables and pages."""
