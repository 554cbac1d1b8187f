# One of robCompositions' or zCompositions' imputers on each of the tables, timed on the last.
suppressMessages({library(robCompositions); library(zCompositions); library(jsonlite)})
options <- fromJSON("options.json")
if (options$call == "data") {
  write_json(list(table = get(data(list = options$name))), "result.json", digits = NA)
  quit()
}

# lrEM's answer for gaps depends on the units, and is best with every column centred.
centred_em <- function(x) {
  unit <- exp(colMeans(log(x), na.rm = TRUE))
  filled <- lrEM(as.data.frame(sweep(x, 2, unit, "/")), label = NA, imp.missing = TRUE,
                 ini.cov = options$start, z.warning = 1, suppress.print = TRUE)
  sweep(as.matrix(filled), 2, unit, "*")
}
call <- switch(options$call,
  impKNNa = function(x) impKNNa(x)$xImp,
  impCoda = function(x) impCoda(x, method = "lm")$xImp,  # its quickest regression
  lrEM = centred_em,
  lrEM_limits = function(x) lrEM(x, label = 0, dl = options$limits, ini.cov = options$start,
                                 z.warning = 1, suppress.print = TRUE),
  lrDA = function(x) lrDA(x, label = 0, dl = options$limits, ini.cov = "multRepl", m = 5,
                          n.iters = 50, z.warning = 1),
  lrDA_draws = function(x) do.call(rbind, lrDA(x, label = 0, dl = options$limits, m = 100, n.iters = 5,
                                   ini.cov = "multRepl", z.warning = 1, store.mi = TRUE)),
  pivotCoord = pivotCoord
)
tables <- list()
for (name in options$names) {
  x <- read.csv(paste0(name, ".csv"), colClasses = "numeric")
  time <- system.time(capture.output(filled <- suppressWarnings(call(x))))
  tables[[name]] <- if (options$keep) unname(as.matrix(filled)) else 0
}
write_json(list(seconds = sum(time[1:2]), tables = tables), "result.json", digits = NA,
           auto_unbox = TRUE)
