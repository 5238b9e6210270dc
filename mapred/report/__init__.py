"""Text and HTML about a finished job."""
