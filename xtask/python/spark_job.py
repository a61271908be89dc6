"""A Spark application that runs one shuffle for each line of its input, and stops at the end of it.

The arguments are Spark settings, as KEY=VALUE.
"""

import json
import sys

from pyspark import SparkConf
from pyspark.sql import SparkSession


def main() -> None:
    settings = SparkConf().setAppName("howdah test job")
    for argument in sys.argv[1:]:
        key, _, value = argument.partition("=")
        settings.set(key, value)
    spark = SparkSession.builder.config(conf=settings).getOrCreate()
    print(json.dumps(spark.sparkContext.applicationId), flush=True)
    for line in sys.stdin:
        tasks = json.loads(line)
        groups = spark.range(200_000, numPartitions=tasks).selectExpr("id % 100 AS key").groupBy("key").count()
        print(json.dumps(len(groups.collect())), flush=True)
    spark.stop()


if __name__ == "__main__":
    main()
