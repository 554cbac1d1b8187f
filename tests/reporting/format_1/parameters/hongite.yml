data: null
hidden: []
k: 5
seed: 0
