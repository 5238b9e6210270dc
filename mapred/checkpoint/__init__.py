"""The checkpoint folder and its format."""
