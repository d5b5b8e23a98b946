"""`modbias serve`: a model with a fix applied, behind the OpenAI protocol."""
