# Each target builds the environment that it needs. All of it is ignored by git.
PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
DEV := .venv/$(BIN)
TOOLS := .venv-tools/$(BIN)
BENCH := .venv-bench/$(BIN)
DECON_PYTHON ?= python3.14
DEMO := .cache/demo

.PHONY: demo test test-lowest lint test-tools bench reference clean

demo: .venv/ready
	$(DEV)/splitcli inspect sample_data/visits.csv --target diagnosis
	$(DEV)/splitcli stratify sample_data/churn.csv --target churned -o $(DEMO)/churn --force
	$(DEV)/splitcli check $(DEMO)/churn
	$(DEV)/splitcli timeseries sample_data/sales.csv --time date --test-size 6mo -o $(DEMO)/sales --force
	$(DEV)/splitcli check $(DEMO)/sales
	$(DEV)/splitcli threeway sample_data/images.csv --target label -o $(DEMO)/images --force
	$(DEV)/splitcli check $(DEMO)/images
	$(DEV)/splitcli threeway sample_data/fraud.parquet --time time --target is_fraud -o $(DEMO)/fraud --force
	$(DEV)/splitcli check $(DEMO)/fraud
	$(DEV)/splitcli kfold sample_data/visits.csv --group patient_id --target diagnosis -o $(DEMO)/visits --force
	$(DEV)/splitcli check $(DEMO)/visits --report $(DEMO)/visits.html
	$(DEV)/splitcli clean sample_data/support --target topic -o $(DEMO)/support --force
	$(DEV)/splitcli check $(DEMO)/support

test: .venv/ready
	$(DEV)/pytest -q -n auto --maxprocesses 4

# The lowest version of each dependency that pyproject.toml allows.
test-lowest: .venv-lowest/ready
	.venv-lowest/$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

# Real stores, a cluster, Spark, DVC, Hugging Face datasets and a browser.
# Needs Node.js 26, Java and Chromium.
test-tools: .venv-tools/ready .venv-servers/ready .cache/azurite/ready
	PATH="$$PATH:$(CURDIR)/.venv-servers/$(BIN):$(CURDIR)/.cache/azurite/node_modules/.bin" \
		$(TOOLS)/pytest -q -m tools

# Some of it: make bench ONLY="speed balance"
SECTIONS := $(or $(ONLY),rivals contamination)
bench: .venv-bench/ready $(if $(filter rivals,$(SECTIONS)),.venv-rivals/ready) \
		$(if $(filter contamination,$(SECTIONS)),.venv-decon/ready)
	$(BENCH)/python -m tests.benchmarks $(ONLY)

reference: .venv/ready
	$(DEV)/python -m tests.reference > docs/reference.md

clean:
	rm -rf .venv .venv-tools .venv-servers .venv-bench .venv-rivals .venv-decon .venv-lowest .cache

.venv/ready: PACKAGES = -e '.[dev]'
.venv-tools/ready: PACKAGES = -e '.[dev,s3,gcs,azure,sftp,cluster]' datasets duckdb pyspark
.venv-servers/ready: PACKAGES = 'moto[s3,server]' gcp-storage-emulator pyftpdlib asyncssh dvc
.venv-bench/ready: PACKAGES = -e '.[cluster]' polars duckdb iterative-stratification splitkit
.venv-rivals/ready: PACKAGES = splitcheck evidently 'pandas<3'
$(addsuffix /ready,.venv .venv-tools .venv-servers .venv-bench .venv-rivals): pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/$(BIN)/python -m pip install --quiet $(PACKAGES)
	touch $@

# decon has no build for Python 3.15: make bench DECON_PYTHON=/path/to/python3.14
.venv-decon/ready:
	$(DECON_PYTHON) -m venv --clear $(@D)
	$(@D)/$(BIN)/python -m pip install --quiet decontaminate
	touch $@

.venv-lowest/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/$(BIN)/python -m pip install --quiet uv duckdb pytest pytest-xdist
	$(@D)/$(BIN)/uv pip install --quiet --python $(@D) --resolution lowest-direct \
		-r pyproject.toml -e .
	touch $@

.cache/azurite/ready:
	mkdir -p $(@D)
	npm install --prefix $(@D) --no-audit --no-fund --loglevel error azurite
	touch $@
