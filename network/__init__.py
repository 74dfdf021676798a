"""The graph, its file formats, its rewrites, its execution, and the DPU's limits. Private."""
