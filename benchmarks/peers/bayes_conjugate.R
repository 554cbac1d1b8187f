# bayesm's conjugate regression, whose draws are independent, and R's own classical fit.
options <- jsonlite::fromJSON("options.json")
x <- as.matrix(read.csv("x.csv"))
y <- as.matrix(read.csv("y.csv"))
k <- ncol(x)
p <- ncol(y)
cpu <- function(work, times) sum(system.time(for (i in seq_len(times)) work())[1:2]) / times

mean <- matrix(0, k, p)
precision <- diag(0.01, k)
scale <- diag(p)
rmultireg <- bayesm::rmultireg
draw <- cpu(function() rmultireg(y, x, mean, precision, p + 2, scale), options$draws)

regressors <- x[, -1]
classical <- cpu(function() {
  fit <- lm(y ~ regressors)
  summary(fit)
  summary(manova(fit))
}, 10)
jsonlite::write_json(list(rate = 1 / draw, classical = classical), "result.json",
  auto_unbox = TRUE, digits = NA
)
