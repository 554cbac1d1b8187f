name: unobserved-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - jax=0.9
  - numpyro=0.21
  - pandas=3.0
  - python=3.13
  - r-base=4.5
  - r-bayesm=3.1
  - r-jsonlite=2.0
  - r-lavaan=0.7
  - r-lme4=2.0
  - r-mice=3.19
  - r-norm=1.0
  - r-robcompositions=2.4
  - r-survey=4.5
  - r-zcompositions=1.6
  - pip
  - pip:
      - miceforest==6.0.*
      - lightgbm==4.6.*  # miceforest calls a private method that 4.7 changed
