"""One module per task: what it needs, what it reads, and the library calls that do its work."""
