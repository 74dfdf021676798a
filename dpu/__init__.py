"""The hardware: what a DPU is, what runs on it, its programs, and a model of it that runs them."""
