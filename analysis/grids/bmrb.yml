# unobserved sweep bmrb analysis/grids/bmrb.yml
joint_share: [0.01, 0.02, 0.05, 0.1, 0.2]
seed: [0, 1, 2]
splits: 5
twins: 1
