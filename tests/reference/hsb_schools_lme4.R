# Writes hsb_schools_lme4.json. Run it from the project's root.
library(lme4)
hsb <- read.csv("data/hsb_schools.csv")
fit <- lmer(math ~ ses + sector + minority + sex + (1 | school), hsb, REML = TRUE)
effects <- head(as.data.frame(ranef(fit)), 10)
reference <- list(
  lme4 = as.character(packageVersion("lme4")),
  terms = names(fixef(fit)),
  estimate = unname(fixef(fit)),
  se = unname(sqrt(diag(as.matrix(vcov(fit))))),
  between = VarCorr(fit)$school[1],
  within = sigma(fit)^2,
  schools = as.integer(as.character(effects$grp)),
  effects = effects$condval,
  effects_sd = effects$condsd
)
jsonlite::write_json(
  reference, "tests/reference/hsb_schools_lme4.json",
  digits = 8, auto_unbox = TRUE, pretty = TRUE
)
