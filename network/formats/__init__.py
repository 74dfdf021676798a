"""Readers and writers. Protobuf, Keras, Darknet, ONNX and TFLite exist only here."""
