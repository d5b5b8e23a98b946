"""A reader per file format. Each gives a `RawTable`."""
