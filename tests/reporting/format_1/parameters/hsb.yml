{prior_strength: 100.0, prior_spread: 0.05, draws: 5000, replicates: 15, seed: 0}
