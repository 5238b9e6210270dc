"""The decorators, Context and Dataset."""
