"""Images, labels, downloads and the demo's scenes. Private."""
