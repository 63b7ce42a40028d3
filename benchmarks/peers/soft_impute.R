# Usage: Rscript soft_impute.R FILE ROWS COLUMNS PENALTY...
# FILE holds doubles row by row. Prints the seconds of the warm-started fits, and the last one's objective.
suppressMessages(library(softImpute))
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- as.numeric(arguments[-1])
x <- matrix(readBin(arguments[1], "double", numbers[1] * numbers[2]), numbers[1], byrow = TRUE)
x[is.nan(x)] <- NA
set.seed(0)
fit <- NULL
seconds <- system.time(
  for (penalty in numbers[-(1:2)]) {
    fit <- softImpute(x, rank.max = 30, lambda = penalty, type = "als", warm.start = fit)
  }
)[["elapsed"]]
estimate <- fit$u %*% (fit$d * t(fit$v))
cat(seconds, format(sum((x - estimate)^2, na.rm = TRUE) / 2 + penalty * sum(fit$d), digits = 15))
