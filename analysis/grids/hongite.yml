# unobserved sweep hongite analysis/grids/hongite.yml
k: [3, 4, 5, 6, 8, 10, 12, 16]
