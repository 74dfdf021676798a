"""The quantizer: min-diffs, refinement, pruning and training. Private."""
