"""DuckDB. Arguments: the job, the number of threads, the input, and for PageRank the rounds."""

import sys

import duckdb

job, threads, path, *rest = sys.argv[1:]
db = duckdb.connect(config={"threads": threads, "preserve_insertion_order": False})
plain = "header = false, quote = '', escape = '', auto_detect = false"
if job == "wordcount":
    lines = f"read_csv('{path}', columns = {{'line': 'varchar'}}, delim = '\x01', {plain})"
    words = f"select unnest(string_split(line, ' ')) word from {lines}"
    result = f"select word, count(*) from ({words}) where word <> '' group by word"
else:
    edges = f"read_csv('{path}', columns = {{'source': 'int', 'target': 'int'}}, delim = ' ', {plain})"
    db.execute(f"""
        create table edges as from {edges};
        create table ranks as select id, sum(leaving)::int degree, 1 / count(*) over () rank
            from (select source id, 1 as leaving from edges union all select target, 0 from edges) group by id
    """)
    for _ in range(int(rest[0])):
        db.execute("""
            create or replace table ranks as with
                shares as (select id source, rank / degree as share from ranks where degree > 0),
                inflow as (select target id, sum(share) amount from edges join shares using (source) group by target),
                base as (select (0.15 + 0.85 * sum(rank * (degree = 0)::int)) / count(*) amount from ranks)
            select id, degree, base.amount + 0.85 * coalesce(inflow.amount, 0) rank
            from ranks left join inflow using (id), base
        """)
    result = "select id, rank from ranks"
db.execute(f"copy ({result}) to 'answer/all' (delimiter '\t', header false, quote '', escape '')")
