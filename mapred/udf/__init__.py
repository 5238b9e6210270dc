"""The user's mappers and reducers: their signatures, and running them over columns.

Start at `functions`, which has what the decorators make, and `signatures`, which reads the annotations. `mapper`,
`reducer` and `sort_key` each run one kind of function, and hand its calls to the scheduler through their `_work`
file. `rows` makes the calls of mappers and reducers, as machine code or in the interpreter, and `calls` replays those
that a checkpoint has saved. `combiner` and `folding` apply a combinable reducer on the map side.
"""
