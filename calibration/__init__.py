"""Post-training quantization (PTQ): from a float model and unlabelled images to an int8 one.

recipe.py has the order of the steps, and docs/method.md their reasons.

    piecewise.py     fits a piecewise-linear activation in place of each one that the DPU lacks
    pruning/         removes channels and factorizes layers, if asked to
    min_diffs.py     chooses the positions as the vendor does, under the DPU's rules in positions.py
    refinement/      wins back most of the accuracy that min-diffs loses

All but min-diffs are guided by sensitivity/. Pruning and refinement both end in reconstruction/.
"""
