"""What Dataset's methods do across ranks: reduce, join, sort, sample, rebalance, iterate and the actions."""
