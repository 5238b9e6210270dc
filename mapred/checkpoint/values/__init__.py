"""The values that a step is made from, and how a restart compares them."""
