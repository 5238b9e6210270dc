"""Only what the source shows to be a cache, a timer or a tally is taken for one."""

from pathlib import Path
from textwrap import indent

import pytest

from mapred.inspection.source.idle_code import is_idle_line
from mapred.inspection.source.roles import role_of_variable


def step_in(source, folder):
    """The file and the code of the function `step` in a driver."""
    path = Path(folder, "driver.py")
    path.write_text(source)
    pending = [compile(source, str(path), "exec")]
    for code in pending:
        pending += [constant for constant in code.co_consts if hasattr(constant, "co_name")]
    return str(path), next(code for code in pending if code.co_name == "step")


@pytest.mark.parametrize(
    ("role", "start", "body", "end"),
    [
        ("cache", "{}", "return v.setdefault(k, f(k))", ""),
        ("cache", "{}", "if (k, x) not in v:\n v[k, x] = f(k, x)\nreturn v[k, x]", "log.info('%s', len(v))"),
        ("cache", "None", "if v is None:\n v = load()\nreturn v[k]", ""),
        ("data", "{}", "return v.setdefault(k, x)", ""),
        ("data", "{}", "return v.setdefault(k % 5, k)", ""),
        ("data", "{}", "return v.setdefault(k, len(v))", ""),
        ("data", "{}", "return v.setdefault(k, f(k))", "return v"),
        ("data", "other", "return v.setdefault(k, f(k))", ""),
        ("data", "{}", "v.setdefault(k, []).append(x)", ""),
        ("data", "{}", "group = v.setdefault(k, [])\ngroup.append(x)\nreturn len(group)", ""),
        ("data", "{}", "v[k] = v.get(k, 0) + 1\nreturn v[k]", ""),
        ("data", "{}", "n = v.get(k, 0)\nn += 1\nv[k] = n\nreturn n", ""),
        ("data", "{}", "n = v.get(k, 0)\nn = n + 1\nv[k] = n\nreturn n", ""),
        ("data", "{}", "before = v.get(k)\nv[k] = x\nreturn before", ""),
        ("data", "{}", "before = v.get(k)\nv[k] = True\nreturn before", ""),
        ("data", "{}", "v[k] = f(k)\nreturn v.get(k - 1)", ""),
        ("data", "{}", "if k not in v:\n v[k] = f(k)\n yield v[k]", ""),
        ("data", "{}", "if k in v:\n return None\nv[k] = f(k)\nreturn v[k]", ""),
        ("data", "None", "if v is None:\n v = k\nreturn v", ""),
        ("data", "None", "if v is None:\n v = True\n return 1\nreturn 0", ""),
        ("timer", "time.time()", "return time.time() - v", ""),
        ("timer", "time.time() + 60", "return time.time() > v", ""),
        ("data", "time.time()", "return v - x", ""),
        ("data", "time.time()", "return x < v", ""),
        ("data", "3600", "return x > time.time() - v", ""),
        ("tally", "0", "v += 1\nif v % 9 == 0:\n print(v)", "log.info('%s', v)"),
        ("data", "0", "v += 1", "print(v)"),
        ("data", "0", "v += 1\nreturn v", ""),
        ("data", "[]", "v.append(x)", "return v"),
        ("data", "model.history", "v.append(x)", ""),
    ],
)
def test_the_role_of_a_variable(role, start, body, end, tmp_path):
    source = f"def main():\n v = {start}\n def step(k, x):\n  nonlocal v\n{indent(body, '  ')}\n {end}\n"
    assert role_of_variable(*step_in(source, tmp_path), "v") == role


@pytest.mark.parametrize(
    ("is_idle", "body"),
    [
        (True, "assert not look()"),
        (True, "if look():\n raise ValueError"),
        (True, "if look():\n clean_up()\n os._exit(1)"),
        (True, "pause = look()\ntime.sleep(pause)"),
        (True, "log.info('%s', look())"),
        (False, "return look()"),
        (False, "print(look(), file=results)"),
        (False, "if look():\n return\nyield 1"),
        (False, "if look():\n raise ValueError\nelse:\n x = 1"),
        (False, "try:\n assert look()\nexcept AssertionError:\n return 1"),
        (False, "size = look()\nprint(size)\nreturn size"),
    ],
)
def test_whether_a_line_can_change_a_result(is_idle, body, tmp_path):
    source = f"def step():\n{indent(body, ' ')}\n"
    line = source[: source.index("look")].count("\n") + 1
    assert is_idle_line(*step_in(source, tmp_path), line) == is_idle
