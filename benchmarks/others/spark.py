"""PySpark's DataFrames, which keep the work in the JVM. Arguments as for DuckDB."""

import os
import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as f

job, cores, path, *rest = sys.argv[1:]
os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost")
settings = {"spark.driver.memory": "8g", "spark.ui.enabled": "false", "spark.sql.shuffle.partitions": cores}
spark = SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()
if job == "wordcount":
    words = spark.read.text(path).select(f.explode(f.split("value", " ")).alias("word"))
    result = words.where("word <> ''").groupBy("word").count()
else:
    edges = spark.read.csv(path, "source int, target int", sep=" ").cache()
    ends = edges.selectExpr("source id", "1 out").union(edges.selectExpr("target", "0"))
    ranks = ends.groupBy("id").agg(f.sum("out").alias("degree")).localCheckpoint()
    ranks = ranks.withColumn("rank", f.lit(1 / (count := ranks.count())))
    for _ in range(int(rest[0])):
        base = (0.15 + 0.85 * ranks.where("degree = 0").agg(f.sum("rank")).first()[0]) / count
        shares = f.broadcast(ranks.where("degree > 0").selectExpr("id source", "rank / degree share"))
        inflow = edges.join(shares, "source").groupBy(f.col("target").alias("id")).agg(f.sum("share").alias("inflow"))
        rank = base + 0.85 * f.coalesce("inflow", f.lit(0.0))
        ranks = ranks.join(inflow, "id", "left").select("id", "degree", rank.alias("rank")).localCheckpoint()
    result = ranks.select("id", "rank")
result.select(f.concat_ws("\t", *result.columns)).write.mode("overwrite").text("answer")
