"""Tables, terminal output and HTML. Nothing here is about any one product."""
