# unobserved sweep simplex analysis/grids/simplex.yml
# These two parameters are themselves lists, so each value to cross is a list.
correlations: [[0.3], [0.5], [0.7], [0.9], [0.995]]
missing_rates: [[0.1], [0.2], [0.3]]
seed: [0, 1, 2]
replications: 30
