"""Items, the formats and benchmarks that list them, their media, and the built-in probes."""
