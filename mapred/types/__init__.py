"""Data types: from annotations to the code that checks, encodes, decodes and orders values."""
