"""Example apps. They use the public API only."""
