"""Reading and writing ONNX.

`reader` leads through the steps of reading: `loading` the file, `cutting` it where its decoding begins, `translation`
of the body into layers, and finding its `heads`, which `decoding` tests against the file's own nodes.
"""
