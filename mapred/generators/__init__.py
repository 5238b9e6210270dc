"""The made-up data of `python -m mapred generate`. Each kind is a driver, whose parameters are its flags.

Start at `blocks.generated`, which all of them call. `cli/commands/generate.py` lists the kinds.
"""
