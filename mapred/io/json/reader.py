"""JSON Lines: a record on each line that is not empty."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mapred.errors import BadValue
from mapred.io.json.columns import JsonConverter
from mapred.io.reader import FileRange, Rows
from mapred.io.text.blocks import TextReader
from mapred.types.json_values import FromPath, Loader, from_json, loader


class JsonReader(TextReader):
    block_bytes = 1 << 20  # Keys and punctuation are most of it.

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        from_path = FromPath({field.name: field.from_path for field in self.fields if field.from_path})
        converter = JsonConverter(self.datatype, self.options, from_path)
        rule = partial(_record, loader(self.datatype, self.options.dates, from_path))
        for block in self.blocks(file_range):
            block = self.decoded(block).filled(b" \t\x1a", (self.options.comment or "").encode(), indents=True)
            column, faults = converter.convert(block.records).completed(self.datatype, block.records, rule)
            for row, complaint in faults.items():
                self.reject(partial(self.where, block), row, complaint)
            if faults:
                block = block.pick(np.delete(np.arange(len(block.starts)), list(faults)))
            yield column, partial(self.where, block)


def _record(load: Loader, line: str) -> Any:
    try:
        return load(from_json(line))
    except BadValue as error:
        if line.strip() in ("[", "{") or line.lstrip().startswith(("[{", "[ {")):
            remedy = "JSON Lines has one whole record on each line, as `jq -c '.[]'` writes them"
            raise BadValue(f"{error}; {remedy}") from None
        raise
