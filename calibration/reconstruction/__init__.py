"""Solving each layer again for the inputs that it really gets. Refinement and pruning both end with it."""
