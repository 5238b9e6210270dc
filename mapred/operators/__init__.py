"""What Dataset's methods do across ranks: reduce, join, sort, rebalance, iterate and the actions."""
