"""Drafts: labels that a model made, for a person to correct in CVAT or Label Studio.

On the way out, candidates.py and frames.py find the pictures that lack labels, and writing.py writes a batch, whose
folder batch.py describes. On the way back, locating.py finds the tools' exports, corrections.py decides which pictures
a person has checked, and truth.py keeps all the others out of a set's labels.
background.py tells the pictures that need no labels from those that still lack them.

Every run locates the labels, so batch.py, checked.py and locating.py import nothing heavy.
"""
