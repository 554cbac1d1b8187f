# lavaan's full-information maximum likelihood, with no work beyond what is compared: the
# saturated model by its accelerated EM alone, or a model with observed or clustered errors.
suppressMessages({library(lavaan); library(jsonlite)})
options <- fromJSON("options.json")
table <- read.csv("table.csv")

call <- function() {
  if (is.null(options$model)) {
    return(lavCor(table, missing = "ml", output = "sampstat", meanstructure = TRUE))
  }
  sem(options$model, table, missing = options$missing, information = "observed",
      se = if (is.null(options$cluster)) "standard" else "robust.cluster", cluster = options$cluster,
      test = "none", baseline = FALSE, h1 = FALSE, meanstructure = TRUE)
}
times <- c()
while (length(times) < 3 && sum(times) < 4) times <- c(times, sum(system.time(fit <- call())[1:2]))
result <- if (is.null(options$model)) {
  list(mean = as.numeric(fit$mean), cov = unclass(fit$cov))
} else {
  list(loglik = as.numeric(logLik(fit)))
}
write_json(c(list(seconds = min(times)), result), "result.json", digits = NA, auto_unbox = TRUE)
