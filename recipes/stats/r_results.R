# Run by r_results.py, in the folder of clips.csv.
suppressMessages({library(lmerTest); library(glmmTMB); library(emmeans)})
d <- read.csv("clips.csv", stringsAsFactors = TRUE)
d$clip <- seq_len(nrow(d))
exact <- lmerControl(
  optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e6),
  check.nobs.vs.nlev = "ignore", check.nobs.vs.nRE = "ignore"
)
cells <- "(1|subject) + (1|subject:condition)"

linear <- function(text, weighted = FALSE) {
  d$w <- if (weighted) d$seconds else 1
  model <- as.formula(paste(text, if (weighted) "+ (1|clip)"))
  fit <- suppressMessages(lmer(model, d, weights = w, control = exact))
  parts <- as.data.frame(VarCorr(fit))
  is_variance <- is.na(parts$var2)
  list(
    formula = text, weighted = weighted, singular = isSingular(fit),
    variances = I(sort(parts$vcov[is_variance])), correlations = I(parts$sdcor[!is_variance]),
    terms = rownames(coef(summary(fit))), coefficients = unname(coef(summary(fit))),
    tested = I(rownames(anova(fit))), anova = unname(as.matrix(anova(fit))[, c(5, 3, 4, 6), drop = FALSE])
  )
}

generalised <- function(outcome, family, r_family, offset = "", w = NULL) {
  text <- paste(outcome, "~ group * condition +", cells)
  d$w <- if (is.null(w)) 1 else w
  fit <- glmmTMB(as.formula(paste(text, offset)), d, r_family, weights = w)
  list(formula = text, family = family, coefficients = unname(coef(summary(fit))$cond[, 1:2]))
}

# Poisson and binomial models fix the dispersion that mien estimates. This gives them mien's, as
# weights: a row's variance on the link's scale is then `constant` + `sampling` * its usual one.
dispersed <- function(model, r_family, offset, size, parts) {
  d$w <- size
  for (round in 1:4) {
    fit <- suppressWarnings(glmmTMB(as.formula(paste(model$formula, offset)), d, r_family, weights = w))
    information <- size * r_family()$variance(fitted(fit))
    d$w <- size / (parts[1] * information + parts[2])
  }
  c(model, list(dispersed = unname(coef(summary(fit))$cond[, 1:2])))
}

models <- lapply(list(
  "y ~ group + (1|subject)",
  "y ~ condition + (1|subject)",
  paste("y ~ group * condition +", cells),
  paste("y ~ group * age + condition +", cells),
  "y ~ group + condition + (1|litter/subject)",
  "y ~ condition + (1|subject) + (1|observer)",
  paste("noise ~ group * condition +", cells),
  "trend ~ day + (day|subject)",
  "trend ~ day + (day||subject)",
  "trend ~ log(day) + (log(day)|subject)",
  "trend ~ day + (1|subject) + (0 + scale(day)|subject)",
  "trend ~ group * day + (1 + day|subject) + (1|subject:day)",
  "y ~ group * condition + (condition|subject)",
  "y ~ condition + (0 + condition|subject)",
  "y ~ day + (day|subject)"
), linear)
models <- c(models, list(linear(paste("mean ~ group * condition +", cells), weighted = TRUE)))

exposure <- "+ offset(log(seconds))"
parts <- matrix(as.numeric(commandArgs(TRUE)), 2)
trials <- ceiling(d$seconds)
others <- list(
  dispersed(generalised("blinks", "count", poisson, exposure), poisson, exposure, 1, parts[, 1]),
  generalised("licks", "count", nbinom2, exposure),
  dispersed(generalised("share", "share", binomial, w = trials), binomial, "", trials, parts[, 2]),
  generalised("amount", "amount", Gamma("log"))
)

fit <- lmer(as.formula(models[[3]]$formula), d, control = exact)
grid <- emmeans(fit, ~ condition | group, lmer.df = "satterthwaite")
packages <- c("lme4", "lmerTest", "glmmTMB", "emmeans")
results <- list(
  versions = sapply(packages, function(p) as.character(packageVersion(p)), simplify = FALSE),
  linear = models, generalised = others,
  means = unname(as.matrix(as.data.frame(grid)[, 3:7])),
  contrasts = unname(as.matrix(as.data.frame(pairs(grid, adjust = "holm"))[, 3:7]))
)
jsonlite::write_json(results, "results.json", auto_unbox = TRUE, digits = I(9), pretty = TRUE)
