"""Run a notebook, render it and sweep it. Nothing here knows a method.

Inside the kernel a notebook writes to a `page.Page`, which keeps a `ledger` of its cells and the
`settings` of its parameters, and shows `exhibits`. All text passes through `text`.
Outside, `notebooks` and `parameters` read its declarations, `jobs` fixes what is to be run,
`kernels` and `execution` run it, `typesetting` makes the page, and `store` and `replacing`
keep the run. `inputs` and `remedies` serve both sides.
`runs`, `sweeps` and `site` are the three ways in.
"""
