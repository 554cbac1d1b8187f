# lavaan's 95% MLR intervals for some slopes, in each sample, with the regressors' gaps modelled.
suppressMessages({library(lavaan); library(jsonlite)})
options <- fromJSON("options.json")
table <- read.csv("table.csv")
bounds <- lapply(split(table, table$sample), function(one) {
  fit <- suppressWarnings(sem(options$model, one, missing = "ml", fixed.x = FALSE, test = "none",
    se = if (is.null(options$cluster)) "robust.huber.white" else "robust.cluster",
    cluster = options$cluster, baseline = FALSE, h1 = FALSE))
  slopes <- subset(parameterEstimates(fit), op == "~")
  unname(as.matrix(slopes[match(options$terms, slopes$rhs), c("ci.lower", "ci.upper")]))
})
write_json(list(bounds = unname(bounds)), "result.json", digits = NA)
