"""Usage: gcimpute_draws.py MATRIX.npy M. Replaces the matrix with the mean of M draws, and prints the seconds."""

import sys
import time

import numpy as np
from gcimpute.gaussian_copula import GaussianCopula

matrix, start = np.load(sys.argv[1]), time.perf_counter()
model = GaussianCopula()
model.fit(matrix)
draws = model.sample_imputation(matrix, num=int(sys.argv[2]))
print(time.perf_counter() - start)
np.save(sys.argv[1], draws.mean(axis=2))
