"""The jobs of `benchmarks/everyday.py` in DuckDB. Arguments: the job and the number of threads."""

import sys

import duckdb


def lines(path: str) -> str:
    plain = "header = false, quote = '', escape = '', auto_detect = false"
    return f"read_csv('{path}', columns = {{'line': 'varchar'}}, delim = '\x01', {plain})"


QUERIES = {
    "words": f"""select word, count(*) from (select unnest(string_split(line, ' ')) word from {lines("text.txt")})
        where word <> '' group by word""",
    "log": f"""select part[3], sum(part[5]::int) from (select string_split(line, ' ') part from {lines("requests.log")})
        where part[2] = 'GET' and part[4] <> '200' and part[5]::int > 100 group by 1""",
    "revenue": """select city, month(day), sum(units * price * if(units >= 5, 0.9::double, 1)) from 'sales.parquet'
        where year(day) = 2024 group by 1, 2""",
    "mean": "select product, avg(stars) from 'sales.parquet' group by product",
    "gaps": """select customer, coalesce(max(gap), 0) from (
        select customer, minute - lag(minute) over (partition by customer order by minute) gap from 'sales.parquet')
        group by customer""",
    "json": """select system, term, sum(seconds) from (
        select device.system, unnest(terms) term, seconds from 'searches.jsonl'
        where device.mobile and seconds is not null) group by 1, 2""",
    "distinct": "select distinct city, day, units, price from 'recent.parquet'",
    "join": "select customer, price, email from 'recent.parquet' join 'customers.parquet' using (customer)",
    "sort": "select city, day, units, price from 'recent.parquet' order by city, price desc",
    "several": "select product, sum(units), max(price), avg(stars) from 'sales.parquet' group by product",
    "running": """select customer, sum(units) over (partition by customer order by minute, units
        rows unbounded preceding) from 'recent.parquet'""",
    "numbered": """select file_row_number, city, day, units, price
        from read_parquet('recent.parquet', file_row_number = true) order by random()""",
}

name, threads = sys.argv[1:]
duckdb.connect(config={"threads": threads}).execute(f"copy ({QUERIES[name]}) to 'DuckDB.parquet'")
