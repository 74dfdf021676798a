"""The command line, the settings, and the tasks that take a model through the other packages to the board."""
