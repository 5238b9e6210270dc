"""Data types: from annotations to the code that checks, encodes, decodes and orders values.

Start at `datatype.DataType`, which says what every type can do, and at `annotations.datatype_for`, which finds the
type for an annotation. Most other files define one family of types. `fields` maps a record to the columns of a
table, `order` sorts values, and `inference` finds a type for sort keys that have none declared.
"""
