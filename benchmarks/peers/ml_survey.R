# survey's svyglm with its standard errors, the design included.
suppressMessages({library(survey); library(jsonlite)})
options <- fromJSON("options.json")
table <- read.csv("table.csv")
column <- function(name) if (!is.null(name)) reformulate(name)

call <- function() {
  design <- svydesign(column(options$cluster), strata = column(options$strata), data = table,
                      weights = column(c(options$weights, "1")[1]), nest = !is.null(options$strata))
  SE(svyglm(as.formula(options$model), design))
}
times <- c()
while (length(times) < 8 && sum(times) < 3) times <- c(times, sum(system.time(call())[1:2]))
write_json(list(seconds = min(times)), "result.json", digits = NA, auto_unbox = TRUE)
