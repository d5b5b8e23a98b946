"""A trained model as a whole one, which runs without modbias."""
