"""Finding boxes with each form of a model, scoring them, and choosing among sizes."""
