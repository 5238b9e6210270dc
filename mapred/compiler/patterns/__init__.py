"""Regular expressions for compiled code. PCRE2 runs those on which it agrees with `re`, and `re` runs the rest.

Start at `matchers`. `translation` writes a pattern in PCRE2's syntax, and `pcre` compiles that.
"""
