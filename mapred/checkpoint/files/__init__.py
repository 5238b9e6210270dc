"""The files, folders and environment variables that a step is made from."""
