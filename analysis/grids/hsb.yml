# unobserved sweep hsb analysis/grids/hsb.yml
prior_strength: [1, 10, 100, 1000]
seed: [0, 1]
draws: 1000
replicates: 2
