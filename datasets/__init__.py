"""Images and their labels: finding, checking, sampling and splitting them, with downloads and the demo's scenes."""
