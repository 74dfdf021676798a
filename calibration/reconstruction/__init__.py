"""Layer-wise reconstruction: each convolution is solved again for the inputs that it will really get.

layerwise.py       goes through the network, which students.py runs in int8 or, for pruning, in float
sampling.py        draws each layer's pixels, and gathers their inputs and the teacher's sums
least_squares.py   sets up one layer's problem, and cholesky.py factorizes it
gptq.py            rounds the solution
pieces.py          chooses the integers of a piecewise-linear activation
"""
