"""Finding the syntax trees of the compiler's own builtins."""

import ast
from pathlib import Path
from types import CellType, CodeType, FunctionType

import pytest

from mapred.compiler import library
from mapred.compiler.source import definition_of


@pytest.mark.parametrize("path", sorted(Path(library.__file__).parent.glob("*.py")), ids=lambda path: path.stem)
def test_a_function_parsed_by_itself_is_as_in_its_whole_file(path):
    text = path.read_text(encoding="utf-8")
    functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    expected = {(node.name, (node.decorator_list or [node])[0].lineno): node for node in functions}
    codes, found = [compile(text, str(path), "exec")], {}
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        if (place := (code.co_name, code.co_firstlineno)) in expected:
            found[place] = definition_of(FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars)))
    assert found.keys() == expected.keys()
    for place, node in expected.items():
        assert ast.dump(found[place], include_attributes=True) == ast.dump(node, include_attributes=True)
