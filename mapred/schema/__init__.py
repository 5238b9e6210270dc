"""From annotations to codecs, and the columns that codecs fill."""
