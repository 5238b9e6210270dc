"""The typed views that user code sees: Batch, Groups and Part."""
