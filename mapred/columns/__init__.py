"""How rows lie in memory and as bytes, and how they are grouped by key. Nothing here knows a data type."""
