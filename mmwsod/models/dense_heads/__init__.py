"""Heads that predict a box at every cell."""
