"""Where results go: one `Sink` a file, opened in commands/detect.py. A sink writes a user's file through `OwnFile`.

records.py, live_server.py and live_access.py hold no sink. They serve the JSON lines and the live view.
"""
