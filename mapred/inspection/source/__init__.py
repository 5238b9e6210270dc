"""What the user's source shows of how a variable or a line is used."""
