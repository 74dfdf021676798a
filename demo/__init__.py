"""The built-in demo model and the script that trains it. Private."""
