"""Spark MLlib's ALS on two cores: TRAIN TEST RANK PENALTY SWEEPS. Prints the seconds of the fit and the RMSE."""

import os
import sys
import time

from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

train, test, rank, penalty, sweeps = sys.argv[1:]
os.environ["SPARK_LOCAL_IP"] = os.environ["SPARK_LOCAL_HOSTNAME"] = "127.0.0.1"
settings = {"driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1", "driver.memory": "6g", "ui.enabled": "false"}
settings |= {"ui.showConsoleProgress": "false", "sql.shuffle.partitions": "2"}
spark = SparkSession.builder.master("local[2]").config(map={f"spark.{k}": v for k, v in settings.items()}).getOrCreate()
ratings = spark.read.parquet(train)
mean = ratings.agg(F.mean("rating")).first()[0]
ratings = ratings.withColumn("rating", F.col("rating") - mean)  # It has no biases, and does better centred.
als = ALS(rank=int(rank), regParam=float(penalty), maxIter=int(sweeps), numUserBlocks=2, numItemBlocks=2, seed=0)
als.copy().setMaxIter(1).fit(ratings.limit(100_000))  # Warms up the JVM.
start = time.perf_counter()
model = als.fit(ratings)
seconds = time.perf_counter() - start
found = F.least(F.greatest(F.nanvl("prediction", F.lit(0.0)) + mean, F.lit(1.0)), F.lit(5.0))
print(seconds, model.transform(spark.read.parquet(test)).agg(F.sqrt(F.mean((found - F.col("rating")) ** 2))).first()[0])
