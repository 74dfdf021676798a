"""The commands of a package's run.py, one a file."""
