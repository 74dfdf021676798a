"""Labels: one reader a format, and one place that finds where a set keeps them."""
