"""Choosing bands of hyperspectral cubes, and training a scorer on them."""
