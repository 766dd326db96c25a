# Each target builds the environment that it needs. All of it is ignored by git.
PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
DEV := .venv/$(BIN)
TOOLS := .venv-tools/$(BIN)
BENCH := .venv-bench/$(BIN)
DEMO := .cache/demo

.PHONY: demo test lint test-tools bench reference clean

demo: .venv/ready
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

test: .venv/ready
	$(DEV)/pytest -q -n auto --maxprocesses 4

lint: .venv/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

# Real stores, a cluster, DVC, Hugging Face datasets and a browser. Needs npm and Chromium.
test-tools: .venv-tools/ready .venv-servers/ready .cache/azurite/ready
	PATH="$$PATH:$(CURDIR)/.venv-servers/$(BIN):$(CURDIR)/.cache/azurite/node_modules/.bin" \
		$(TOOLS)/pytest -q -m tools

# Some of it: make bench ONLY="speed balance"
bench: .venv-bench/ready .venv-rivals/ready
	$(BENCH)/python -m tests.benchmarks $(ONLY)

reference: .venv/ready
	$(DEV)/python -m tests.reference > docs/reference.md

clean:
	rm -rf .venv .venv-tools .venv-servers .venv-bench .venv-rivals .cache

.venv/ready: PACKAGES = -e '.[dev]'
.venv-tools/ready: PACKAGES = -e '.[dev,s3,azure,cluster]' datasets duckdb pyspark
.venv-servers/ready: PACKAGES = 'moto[s3,server]' dvc
.venv-bench/ready: PACKAGES = -e '.[cluster]' polars duckdb iterative-stratification splitkit
.venv-rivals/ready: PACKAGES = splitcheck evidently 'pandas<3'
$(addsuffix /ready,.venv .venv-tools .venv-servers .venv-bench .venv-rivals): pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/$(BIN)/python -m pip install --quiet $(PACKAGES)
	touch $@

.cache/azurite/ready:
	mkdir -p $(@D)
	npm install --prefix $(@D) --no-audit --no-fund --loglevel error azurite
	touch $@
