"""Compiling the user's plain functions to machine code that gives exactly what the interpreter gives.

Start at `tiers.py`, which decides where a function runs; `job_compiler.py` has what the functions of a job share.
The rest is imported only once a function is compiled:
`program.py` writes the loop over rows, `statements.py`, `expressions.py` and `calls.py` translate the function through
`emitter.py`, and `jit.py` makes the machine code. `library/` defines the builtins.
"""
