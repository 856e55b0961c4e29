"""The C-MIL head and the parts that it is composed of."""
