"""The JSON files of an output folder, as types. Nothing heavy is imported, so that showing a result is instant.

A field that was never set is left out of the file.
"""
