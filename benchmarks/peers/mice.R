# Usage: mice.R INPUT OUTPUT TABLES ROWS COLUMNS M. The files hold doubles, table after table, row after row.
# Writes the M completions of each table, and prints the seconds that they took.
suppressMessages(library(mice))
words <- commandArgs(trailingOnly = TRUE)
sizes <- as.integer(words[3:6])
tables <- array(readBin(words[1], "double", prod(sizes[1:3])), rev(sizes[1:3]))
output <- file(words[2], "wb")
seconds <- 0
for (i in seq_len(sizes[1])) {
  table <- data.frame(t(tables[, , i]))
  sweeps <- if (sum(colSums(is.na(table)) > 0) > 1) 5 else 1  # One incomplete column needs no iteration.
  seconds <- seconds + system.time(fit <- mice(table, sizes[4], maxit = sweeps, printFlag = FALSE, seed = i), FALSE)[[3]]
  for (j in seq_len(sizes[4])) writeBin(as.vector(t(complete(fit, j))), output)
}
close(output)
cat(seconds)
