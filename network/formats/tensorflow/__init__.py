"""TensorFlow's and Keras's files, and the vendor's quantized forms of them.

Reading a float model, in the order in which reader.py does it:
- load the file as `Nodes` (nodes.py): inlining.py for a frozen graph, saved_models.py, or keras_models.py
- keep what runs at inference, in NHWC: cleanup.py, channels_first.py
- find where the network begins and ends: boundaries.py, preprocessing.py
- turn the nodes between into layers: translation.py

A file of weights with no graph is read by bare_weights.py instead.

Writing: graph_def_writer.py (frozen.pb and quantize_eval_model.pb), deploy.py (deploy_model.pb) and tflite.py.
summary.py and dump.py look into a file as it stands, for the tasks `inspect` and `dump`.
"""
