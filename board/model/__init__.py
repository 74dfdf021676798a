"""What a model's input and outputs mean: preprocessing, decoding and detections. The workstation uses these too."""
