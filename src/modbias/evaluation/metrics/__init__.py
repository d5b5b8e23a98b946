"""The figures of an audit, worked out from its predictions."""
