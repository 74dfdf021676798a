"""Darknet's files: the text of a cfg, the graph that it describes, its weights, and the writer of both."""
