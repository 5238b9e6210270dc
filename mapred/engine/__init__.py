"""The steps: map, reduce, join, sort and iterate."""
