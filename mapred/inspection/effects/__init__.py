"""What a function may do outside itself, found by following its source over the real values that it can reach."""
