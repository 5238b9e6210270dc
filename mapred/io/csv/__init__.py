"""Tables in text: CSV, TSV, edge lists and Matrix Market.

Start with `reader.py`. It has `sniff.py` find the table's `Dialect` from the first rows (`sample.py`), by the header's
names or by position (`positional.py`). `rows.py` then makes records of the rows, which `tokenize.py` splits into cells
and `cells.py` converts. `totals.py` notices a last row of totals.
"""
