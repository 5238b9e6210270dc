from mapred.metrics.functions import FunctionStats
from mapred.report.functions import slow_functions


def test_the_summary_names_the_functions_that_took_real_time():
    functions = [
        FunctionStats("quick", "a.py:1", "a.py:2: why", 10, 0.01),
        FunctionStats("slow", "a.py:3", "a.py:4: why", 10, 2.0),
        FunctionStats("odd", "a.py:5", None, 1200, 3.0),
    ]
    assert slow_functions(functions) == [
        "slow: not compiled: a.py:4: why (2.00 s in the interpreter)",
        "odd: compiled, but left 1,200 of its records to the interpreter (3.00 s in the interpreter)",
    ]
