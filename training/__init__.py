"""Gradient descent: one training loop, and its two uses.

transfer.py is transfer learning, which trains a float model for new classes from the model that start.py makes.
finetuning.py is quantization-aware training (QAT) of an int8 model. With labels, both take their batches from
training_set.py and targets.py, and their loss from losses.py.
"""
