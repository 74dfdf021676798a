"""The C library: a faster path for preprocessing, the scan of the heads and NMS, with the results of ../model/.

building.py compiles the .c files where they run, library.py calls them, and checking.py compares them with the Python.
jpeg.py does the last two for jpeg.c, which decodes a camera's frames.
"""
