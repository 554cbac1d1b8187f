# Writes pool_tables.csv and pool.json. Run it in this folder, in the peers' environment.
library(mice)
nhanes <- read.csv("../../data/nhanes.csv")
nhanes$age <- factor(nhanes$age)
done <- mice(nhanes, m = 6, seed = 1, printFlag = FALSE)
write.csv(complete(done, "long")[c(".imp", names(nhanes))], "pool_tables.csv", row.names = FALSE)

pooled <- function(fits) pool(fits)$pooled[c("term", "estimate", "t", "df", "fmi")]
d1 <- function(dfcom) {
  test <- mitml::testModels(as.mitml.result(linear), as.mitml.result(with(done, lm(chl ~ bmi))),
                            method = "D1", df.com = dfcom)$test
  list(statistic = test[1], df1 = test[2], df2 = test[3], p_value = test[4])
}
linear <- with(done, lm(chl ~ age + bmi))
logit <- with(done, glm(hyp == 2 ~ bmi, family = binomial, control = list(epsilon = 1e-14)))
result <- list(linear = pooled(linear), logit = pooled(logit), d1 = d1(21), d1_large = d1(NULL))
jsonlite::write_json(result, "pool.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
