"""The debiasing methods. Each is a subclass of `Method`, with an entry in `registry.METHODS`."""
