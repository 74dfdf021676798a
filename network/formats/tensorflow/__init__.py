"""TensorFlow's and Keras's files, and the vendor's quantized forms of them."""
