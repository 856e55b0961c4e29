"""The registered steps of a recipe."""
