"""Runs a query in DuckDB on the live files of a points table, and prints its seconds and rows as JSON."""

import json
import sys
import time

import duckdb
from deltalake import DeltaTable


def main() -> None:
    table, query = sys.argv[1:]
    duckdb.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    duckdb.read_parquet(DeltaTable(table).file_uris()).create_view("points")
    start = time.perf_counter()
    rows = duckdb.execute(query).fetchall()
    print(json.dumps({"seconds": time.perf_counter() - start, "rows": rows}))


if __name__ == "__main__":
    main()
