"""What a job measures as it runs: steps, counters and progress."""
