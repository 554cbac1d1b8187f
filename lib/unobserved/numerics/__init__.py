"""Arrays only: the conditional normal, row reduction, logits and safeguarded ascent."""
