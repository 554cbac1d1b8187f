# Writes ml_designs.json, from the repository's root: Rscript tests/reference/ml_designs.R [anes.csv]
# The weights, gaps and second response are those of `schools` in tests/ml/test_designs.py.
suppressMessages({library(lavaan); library(survey); library(jsonlite)})
t <- read.csv("data/hsb_schools.csv")
i <- seq_len(nrow(t))
t$w <- 1 + t$school %% 3 + (t$sex == "Male")
t$public <- 1 * (t$sector == "Public")
t$other <- t$math / 2 + t$ses * (i %% 7) + i %% 11
t$score <- ifelse(t$other > 12 & i %% 3 > 0, NA, t$math)
t$status <- ifelse(t$math < 9 & i %% 2 > 0, NA, t$ses)

lavaan_case <- function(model, labels, ...) {
  fit <- sem(model, t, missing = "ml", estimator = "MLR", meanstructure = TRUE, ...)
  list(estimate = unname(coef(fit)[labels]), se = unname(sqrt(diag(vcov(fit)))[labels]),
       loglik = as.numeric(logLik(fit)))
}
survey_case <- function(formula, design) {
  fit <- svyglm(formula, design)
  list(estimate = unname(coef(fit)), se = unname(SE(fit)))
}
two <- "score + other ~ ses + public"
both <- c("score~1", "score~ses", "score~public", "other~1", "other~ses", "other~public",
          "score~~score", "score~~other", "other~~other")
joint <- c("math~1", "math~status", "math~public", "math~~math")
cases <- list(
  plain = lavaan_case(two, both),
  cluster = lavaan_case(two, both, cluster = "school"),
  weights = lavaan_case(two, both, sampling.weights = "w"),
  both = lavaan_case(two, both, cluster = "school", sampling.weights = "w"),
  unrelated = lavaan_case("score ~ ses\nother ~ public\nscore ~~ other", both[-c(3, 5)],
                          cluster = "school"),
  joint = lavaan_case("math ~ status + public", joint, cluster = "school", fixed.x = FALSE),
  auxiliary = lavaan_case("score ~ ses\nother ~ ses\nscore ~~ other", both[c(1, 2, 7)],
                          cluster = "school"),
  survey = survey_case(score ~ ses + public, svydesign(~school, strata = ~I(school %/% 1000),
                                                       weights = ~w, data = t))
)
for (path in commandArgs(TRUE)) {
  design <- svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE,
                      data = read.csv(path, na.strings = ""))
  cases$anes2020 <- survey_case(b_stocks ~ x_age + m_facebook + m_twitter, design)
}
write_json(cases, "tests/reference/ml_designs.json", digits = 10, auto_unbox = TRUE, pretty = TRUE)
