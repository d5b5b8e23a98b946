"""The networks that join a question and a picture. Each has an entry in `registry.BACKBONES`."""
