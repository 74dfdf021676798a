"""Where results go: one `Sink` a file, each with its line in `_add_sinks` of commands/detect.py.

records.py, live_server.py and live_access.py hold no sink. They serve the JSON lines and the live view.
"""
