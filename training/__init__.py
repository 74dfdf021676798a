"""Gradient descent: one loop, and what it is used for."""
