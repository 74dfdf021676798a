"""The DPU on the board: the vendor's library, its supervisor, the driver and the self-test."""
