"""The values that a function can reach, and their fingerprints."""
