"""Moving pairs to the ranks that a plan names."""
