{joint_share: 0.1, dependence: 0.2, rows: 24497, splits: 5, seed: 0}
