"""Native loops over plain buffers."""
