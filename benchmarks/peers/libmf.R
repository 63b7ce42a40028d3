# Usage: Rscript libmf.R FOLDER TRAIN_COUNT TEST_COUNT RANK PENALTY ITERATIONS
# FOLDER holds users, items and ratings as doubles, training ones first. Prints the fit's seconds and the test RMSE.
suppressMessages(library(recosystem))
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- as.numeric(arguments[-1])
column <- function(name) readBin(file.path(arguments[1], name), "double", numbers[1] + numbers[2])
user <- as.integer(column("user"))
item <- as.integer(column("item"))
rating <- column("rating")
train <- seq_len(numbers[1])
source <- data_memory(user[train], item[train], rating[train])
model <- Reco()
options <- list(dim = numbers[3], costp_l2 = numbers[4], costq_l2 = numbers[4], costp_l1 = 0, costq_l1 = 0,
                niter = numbers[5], nthread = 2, verbose = FALSE)
set.seed(0)
seconds <- system.time(model$train(source, opts = options))[["elapsed"]]
predicted <- pmin(5, pmax(1, model$predict(data_memory(user[-train], item[-train]), out_memory())))
cat(seconds, sqrt(mean((predicted - rating[-train])^2)))
