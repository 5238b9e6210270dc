"""The values that a step is made from, and their fingerprints."""
