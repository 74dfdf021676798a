"""Backpropagation on the CPU, for one image at a time, in numpy and compiled loops.

A core takes a whole image, whose tensors are small enough for its cache. They are channels first, so that each loop
runs along a plane. TensorFlow, which makes a pass over the whole batch for every op, is the reference in the tests.
"""
