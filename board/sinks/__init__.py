"""Where detections go: drawings, videos, JSON lines and the live view."""
