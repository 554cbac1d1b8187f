"""Gilula, McCulloch and Rossi's claims, each as a range in which some score must lie."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from unobserved.core.verdicts import Measured, Verdict, combine
from unobserved.fusion.result import Fusion


@dataclass(frozen=True)
class Rule:
    """A method's score, or its ratio to that of the method `over`, lies from `low` to `high`."""

    method: str
    score: str
    over: str | None = None
    low: float = -np.inf
    high: float = np.inf


# Errors within a tenth of each other count as alike.
RULES = {
    "close": [Rule("Direct, whole sample", "mad", high=0.02)],
    "correlated": [Rule("Direct, whole sample", "correlation", low=0.95)],
    "low": [Rule("Direct, whole sample", "bias", high=-0.005)],
    "rotated": [Rule("Direct, whole sample", "slope", high=0.95)],
    "assumption_to_blame": [
        Rule("λ", "bias", "Direct", -0.5, 0.5),
        Rule("λ", "slope", low=0.8, high=1.2),
    ],
    "joint_agrees": [Rule("Joint", "from_direct", high=0.005)],
    "exact_doubles": [Rule("Exact hot deck", "mad", "Direct, whole sample", low=1.5)],
    "distance_improves": [Rule("Distance hot deck", "mad", "Exact hot deck", high=0.9)],
    "distance_no_better": [Rule("Distance hot deck", "mad", "Direct", low=0.9)],
    "boosting_alike": [Rule("Direct, boosting", "mad", "Direct", 0.9, 1.1)],
    "bayes_alike": [Rule("Direct, full Bayes", "from_direct", high=0.002)],
    "imputation_no_better": [Rule("Multiple imputation", "mad", "Direct", low=0.9)],
    "chooses_media": [Rule("Direct", "regret", "Independence", high=0.5)],
    "lambda_helps": [Rule("λ", "mad", "Direct", high=0.9)],
}
FORM_LEVEL = 0.05


def measure(scores: pd.DataFrame, claim: str) -> Iterator[tuple[Rule, Measured]]:
    """Each rule of a claim whose methods were run, with its quantity over `replicate`d scores."""
    for rule in RULES[claim]:
        splits = scores[rule.score].unstack("method")
        methods = [rule.method, rule.over] if rule.over else [rule.method]
        if set(methods) <= set(splits):
            top, *bottom = splits[methods].dropna().to_numpy().T
            yield rule, Measured.ratio(top, *bottom) if bottom else Measured.mean(top)


def check_form(fusion: Fusion) -> pd.DataFrame:
    """Hosmer and Lemeshow's test of each logit, in tenths by fitted value, the worst fit first.

    `p_value` is adjusted for the number of logits, by Bonferroni's rule.
    """
    bins = fusion.calibration
    gaps = (bins["observed"] - bins["fitted"]).abs()
    bins = bins.assign(gap=gaps, square=(gaps / bins["se"]) ** 2)
    tests = bins.groupby("target").agg(
        gap=("gap", "max"), chi_square=("square", "sum"), df=("square", "size")
    )
    tests["df"] -= 2
    p_value = (len(tests) * special.chdtrc(tests["df"], tests["chi_square"])).clip(upper=1)
    return tests.assign(p_value=p_value).sort_values("chi_square", ascending=False)


def verdicts(scores: pd.DataFrame, form: pd.DataFrame) -> dict[str, Verdict]:
    """The verdict on each claim, from a result of `replicate` and one of `check_form`."""
    found = {
        claim: combine(value.within(rule.low, rule.high) for rule, value in measure(scores, claim))
        for claim in RULES
    }
    return found | {"logits_fit": Measured(form["p_value"].min()).above(FORM_LEVEL)}
