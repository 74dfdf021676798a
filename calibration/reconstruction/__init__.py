"""Layer-wise reconstruction: each convolution is solved again for the inputs that it will really get.

layerwise.py goes through the network, least_squares.py solves one layer in floats, and gptq.py rounds that solution.
pieces.py chooses the integers of a piecewise-linear activation.
"""
