"""Native loops over plain buffers, and the routines that compiled functions call, in Cython and C.

Each kernel is a `.pyx` file, and the `.pyi` file beside it says what its functions do. Loops that are written in C lie
in headers. Start with `strings.pyi` and `hash_table.pyi` for the work on columns, or `runtime.h` for compiled code.
"""
