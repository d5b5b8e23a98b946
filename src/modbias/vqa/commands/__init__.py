"""The commands under modbias vqa."""
