"""Where results go: one `Sink` a file, opened in commands/detect.py. A sink writes a user's file through `OwnFile`.

records.py holds no sink, and of the live_ files only live_view.py does. They serve the JSON lines and the live view.
"""
