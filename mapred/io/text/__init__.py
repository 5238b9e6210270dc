"""Text files as streams, blocks of records and lines."""
