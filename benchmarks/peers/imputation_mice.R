# mice on one table, with its default methods or the one named. Writes the completed tables end to
# end. A table with a column `sample` holds many samples, and each is imputed by itself.
suppressMessages({library(mice); library(jsonlite)})
options <- fromJSON("options.json")
table <- read.csv("table.csv", stringsAsFactors = TRUE, na.strings = "", check.names = FALSE)
samples <- if (is.null(table[["sample"]])) list(table) else split(table[names(table) != "sample"], table$sample)
set.seed(1)

impute <- function(rows) {
  done <- suppressWarnings(mice(
    setNames(droplevels(rows), make.names(names(rows))),
    m = options$imputations, maxit = options$iterations, printFlag = FALSE,
    method = if (options$method != "default") options$method
  ))
  setNames(do.call(rbind, complete(done, "all")), names(rows))
}
used <- system.time(completed <- lapply(samples, impute))
result <- list(seconds = sum(used[1:2]))
if (options$keep) result$tables <- do.call(rbind, unname(completed))
write_json(result, "result.json", digits = NA, auto_unbox = TRUE, dataframe = "columns", na = "null")
