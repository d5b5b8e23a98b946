"""`modbias study`: every way of training, compared at an equal budget."""
