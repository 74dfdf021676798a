"""The search that `fit` makes. It ranks models cheaply, and builds in int8 only those that can win.

`searching.py` has the order of the steps: `survey.py` and `halving.py` train with data=, and `candidates.py` builds.
"""
