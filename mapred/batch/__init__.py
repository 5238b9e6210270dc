"""The typed views of columns that user code sees: Batch, Groups and Part."""
