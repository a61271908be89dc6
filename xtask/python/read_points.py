"""Prints one metric's rows of a points table as JSON, read by Python's deltalake and not by howdah."""

import json
import sys

from deltalake import DeltaTable


def main() -> None:
    url, metric = sys.argv[1:]
    table = DeltaTable(url, storage_options={"AWS_ALLOW_HTTP": "true"})
    rows = table.to_pyarrow_table(filters=[("metric", "=", metric)]).sort_by("time").to_pylist()
    print(json.dumps([{**row, "time": round(row["time"].timestamp() * 1000)} for row in rows]))


if __name__ == "__main__":
    main()
