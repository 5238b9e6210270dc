"""Values from text, and their spelling as text: what CSV, JSON, Arrow's strings and the command line share.

Start at `json_loading.loader`, which is the rule for every type. `cells` converts whole columns of the plainest
spellings at once, and `times` has the dates, times of day and lengths of time.
"""
