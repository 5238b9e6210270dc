"""Saving the work inside a step. Each rank keeps a log of its own, so no save waits for another rank."""
