"""Gradient descent: one training loop, and its two uses.

transfer.py is transfer learning, which trains a float model for new classes from the model that start.py makes. Its
gradients come from backprop/. finetuning.py is quantization-aware training (QAT) of an int8 model, in TensorFlow.
With labels, both take their examples from training_set.py, and their loss from losses.py.
"""
