"""Readers and writers of other tools' model files: Darknet, ONNX, and TensorFlow with Keras and TFLite.

`reading.read_model` is the way in. What all the readers share lies beside it.
"""
