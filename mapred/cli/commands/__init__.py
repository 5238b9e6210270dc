"""The commands. Each module has `load_driver` and `execute`."""
