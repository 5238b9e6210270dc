"""What the user's functions read and change, as their source and their values show it.

Start with `mobility.py`, which decides whether a function may run on another rank. `effects/` finds what the function
changes, and `readings.py` fingerprints what it reads. Checkpoints use the fingerprints of `values/` too. `source/`
tells from the source which variables are only caches, timers or tallies.
"""
