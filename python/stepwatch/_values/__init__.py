"""Turns frameworks' tensors, arrays and futures into values that the core can wait for."""
