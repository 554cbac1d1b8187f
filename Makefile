# Each target builds the conda environment in .venv/ when it must.

CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
BIN := .venv/bin
ENV := .venv/.built
PEERS := .venv-peers/.built
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# $(call create,DIRECTORY,FILE)
define create
	$(if $(CONDA),,$(error Install micromamba, mamba or conda (Miniforge has the last two), and run make again))
	@echo "Building $(1)/ from $(2)"
	@rm -rf $(1)
	@$(CONDA) env create --yes --quiet --prefix ./$(1) --file $(2)
endef

.PHONY: reports test lint bench env clean

reports: $(ENV)
	@$(BIN)/python -m unobserved.reporting.site

test: $(ENV)
	$(ONE_THREAD) $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(ENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# CHECK may name a folder of further real tables; ONLY, some of the benchmarks.
bench: $(ENV) $(PEERS)
	$(BIN)/python -m benchmarks $(ONLY) $(if $(CHECK),--check "$(CHECK)")

env: $(ENV)

clean:
	rm -rf reports/runs reports/_site reports/index.md .quarto

.venv/.created: environment.yml
	$(call create,.venv,$<)
	@touch $@

$(ENV): .venv/.created pyproject.toml
	@$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --root-user-action ignore --editable .
	@touch $@

$(PEERS): benchmarks/peers/environment.yml
	$(call create,.venv-peers,$<)
	@touch $@
