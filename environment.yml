name: unobserved
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  # Notebooks and reports
  - filelock=4.2
  - ipykernel=7.4
  - ipython=9.17
  - itables=2.7
  - jupyter_client=8.10
  - jupyterlab=4.6
  - mistune=3
  - nbclient=0.11
  - nbconvert-core=7.17
  - nbformat=5.11
  - papermill=2.7
  - psutil=7.2
  - pyyaml=6.0
  - quarto=1.9
  - rich=15.0
  - click=8.5
  - distributed=2026.8
  # Statistics and figures
  - arviz-stats=1.3
  - formulaic=1.2
  - matplotlib-base=3.11
  - numba=0.68
  - numpy=2.5
  - pandas=3.0
  - scikit-learn=1.9
  - scipy=1.18
  - seaborn=0.13
  - statsmodels=0.15
  - threadpoolctl=3.7
  - xarray=2026.9
  # Files
  - chardet=7.4
  - h5netcdf=1.8
  - h5py=3.16
  - pyarrow=25.0
  - pyreadstat=1.3
  - python-calamine=0.6
  # Building and checking
  - editables=0.6
  - geckodriver=0.37
  - hatchling=1.32
  - hypothesis=6.170
  - mypy=1.20
  - openpyxl=3.1
  - pip=26.2
  - polars=1.44
  - pytest=9.1
  - pytest-xdist=3.8
  - ruff=0.16
  - selenium=4.51
  - types-pyyaml=6.0
