"""The files of an output folder: their schemas, loaders and migrations."""
