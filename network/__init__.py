"""The graph, its file formats, its rewrites, and its execution in float and in the DPU's int8."""
