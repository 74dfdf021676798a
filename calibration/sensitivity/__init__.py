"""What each value in a network means to its detections."""
