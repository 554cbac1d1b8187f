correlations: [0.3, 0.7, 0.995]
missing_rates: [0.1, 0.2, 0.3]
replications: 100
rows: 100
k: 10
seed: 0
