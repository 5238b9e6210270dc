"""Tables in text: CSV, TSV, edge lists and Matrix Market."""
