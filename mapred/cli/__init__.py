"""The command line: its options, the launcher for `-n`, signals, and a module for each command.

Start with `main.py`. It either starts the ranks (`launcher.py`) or, on each rank, reads the words into an `Invocation`
and hands that to one of `commands/`.
"""
