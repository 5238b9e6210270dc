"""What the user's functions read and change, as their source and their values show it."""
