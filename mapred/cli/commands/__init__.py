"""A module for each command, which is loaded only when that command is given. Start with `run.py`.

Each has `load_driver(name)`, which finds the driver that the command's first word names, and `execute`, which runs it.
"""
