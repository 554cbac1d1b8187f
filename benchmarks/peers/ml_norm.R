# norm's EM, at the loosest stopping rule that comes within 1e-6 of the maximum log-likelihood;
# and, if asked, its multiple imputation, with chains of a given length.
suppressMessages({library(norm); library(jsonlite)})
options <- fromJSON("options.json")
x <- as.matrix(read.csv("table.csv", colClasses = "numeric"))

seconds <- function(call) {
  best <- Inf
  spent <- 0
  batch <- 1
  for (round in 1:5) {
    used <- sum(system.time(for (i in seq_len(batch)) call())[1:2])
    if (used > 0.05) best <- min(best, used / batch) else batch <- batch * 10
    spent <- spent + used
    if (spent > 3) break
  }
  best
}
em <- function(s, criterion, ...) em.norm(s, showits = FALSE, maxits = 1e5, criterion = criterion, ...)

s <- prelim.norm(x)
best <- em(s, 1e-9)
for (criterion in 10^-seq(4, 9, by = 0.25)) {
  theta <- if (criterion == 1e-4) em(s, criterion) else em(s, criterion, start = theta)
  if (loglik.norm(s, best) - loglik.norm(s, theta) < 1e-6) break
}
result <- list(seconds = seconds(function() em(prelim.norm(x), criterion)))

if (options$imputations > 0) {
  rngseed(1)
  result$impute_seconds <- seconds(function() {
    for (i in seq_len(options$imputations)) imp.norm(s, da.norm(s, best, steps = options$steps), x)
  })
}
write_json(result, "result.json", digits = NA, auto_unbox = TRUE)
