"""JSON Lines, and values as JSON."""
