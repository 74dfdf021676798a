"""Labels: finding where a data set keeps them, and one reader for each format.

layout.py finds a set's splits and pictures, locating.py their label files, and reading.py reads those.
To add a format, write a file like voc.py on what base.py offers, and list its `FORMAT` in formats.py.

Every run locates the labels, to see whether they have changed, and that must stay quick. So the readers, and all that
they import, leave numpy and OpenCV alone until a file is read.
"""
