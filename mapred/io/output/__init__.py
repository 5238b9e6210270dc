"""Writing a dataset to standard output, a file or a folder of parts, whole or not at all."""
