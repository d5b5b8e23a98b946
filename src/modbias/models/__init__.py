"""The model interface and its back ends."""
