"""From a quantized model to a board: the ELF, the package, a rehearsal, and ssh."""
