"""What lives on disk: spilled data and checkpoints."""
