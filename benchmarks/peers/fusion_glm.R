# One logit a target by R's glm.fit, on a design that is already built.
x <- as.matrix(read.csv("x.csv"))
y <- read.csv("y.csv")
took <- system.time(for (target in y) glm.fit(x, target, family = binomial()))
jsonlite::write_json(list(seconds = took[["user.self"]]), "result.json", auto_unbox = TRUE)
