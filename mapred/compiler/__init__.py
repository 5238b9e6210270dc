"""Compiling the user's plain functions to machine code that gives exactly what the interpreter gives.

`tiers` is the way in, and decides what runs where. The rest is imported only once a function is compiled.
"""
