"""Who computes a result, and when. Which rank owns it is the plan's business, and never depends on this package."""
