"""What a user's program calls: the decorators, `Context` and `Dataset`.

Each method checks its arguments (`usage.py`), tells the checkpoint of them, and calls an operator.
Start with `dataset.py`.
"""
