PYTHON ?= python3
VENV ?= .venv
# Another Spark: make test VENV=.venv-3.5 PYSPARK='pyspark==3.5.*'
PYSPARK ?= pyspark
EXTRAS ?= test,lint
DEPENDENCIES := sed -n '/^dependencies/,/^]/s/^ *"\([^"]*\)".*/\1/p' pyproject.toml
# The oldest pairing: Python 3.10, and every dependency at its floor.
OLDEST_PYTHON ?= python3.10
OLDEST := .venv-oldest
BIN := $(VENV)/bin
ALGORITHMS := $(addprefix tests/,blocks engine evaluation fitting models neighbors scoring)
INSTALLED := $(VENV)/installed
INTO_ENVIRONMENT := $(BIN)/pip --python build/environment/bin/python install --quiet --disable-pip-version-check

.PHONY: demo test oldest-test quick-test cluster-test connect-test install-test scale-test dist lint benchmark java

demo: java $(INSTALLED)
	$(BIN)/recsys-spark svd --config conf/movies.toml
	$(BIN)/recsys-spark recommend --config conf/movies.toml
	$(BIN)/recsys-spark generate --users 5000 --items 2000 --ratings 250000 --out out/demo-log --overwrite
	$(BIN)/recsys-spark run out/demo-log --out out/demo --overwrite

test: java $(INSTALLED)
	$(BIN)/pytest $(TESTS)

oldest-test: java $(OLDEST)/installed
	$(OLDEST)/bin/pytest $(TESTS)

# What needs no JVM: the algorithms on the in-process back end, and the kernels.
quick-test: $(INSTALLED)
	RECSYS_DATA= OMP_NUM_THREADS=1 $(BIN)/pytest -n auto -m 'not (jvm or cluster or install or scale)' $(ALGORITHMS) $(TESTS)

cluster-test: java dist
	$(BIN)/pytest -m cluster tests/cluster $(TESTS)

# What `make test` has only a part of: every method, and the API, over Spark Connect.
connect-test: java $(INSTALLED)
	$(BIN)/pytest -m connect tests/connect
	$(BIN)/pytest --connect -m jvm tests/models/test_contract.py tests/models/test_movie_example.py \
	  tests/test_ml.py tests/test_python_api.py tests/store/test_sql_tables.py $(TESTS)

install-test: java dist
	$(BIN)/pytest -m install tests/cluster $(TESTS)

scale-test: java dist $(OLDEST)/installed
	$(OLDEST)/bin/pytest -m scale tests/cluster/test_large_blocks.py
	$(BIN)/pytest -m scale tests/cluster $(TESTS)
	$(BIN)/python -m benchmarks run-10m run-100m als-32-blocks

# A wheel, and an environment for --archives. That leaves out PySpark: a cluster brings its own.
dist: $(INSTALLED)
	rm -rf dist build/environment
	$(BIN)/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .
	$(PYTHON) -m venv --without-pip build/environment
	$(DEPENDENCIES) | grep -v '^pyspark' > build/environment/requirements.txt
	$(INTO_ENVIRONMENT) --requirement build/environment/requirements.txt
	$(INTO_ENVIRONMENT) --no-deps dist/*.whl
	tar -cf - -C build/environment . | gzip -1 > dist/environment.tar.gz

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python tools/boundaries.py recsys_spark

benchmark: java $(INSTALLED)
	$(BIN)/pip install --quiet -e '.[peers]'
	$(BIN)/python -m benchmarks --write $(CASES)

# Which versions will do depends on the Spark, and the first job or test says so.
java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || { \
	  echo "Spark needs Java, and none was found on PATH or in JAVA_HOME."; \
	  echo "Install it: apt install openjdk-17-jre-headless (Debian, Ubuntu) or brew install openjdk@17 (macOS)."; \
	  exit 2; } >&2

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check '$(PYSPARK)' -e '.[$(EXTRAS)]'
	touch $@

$(OLDEST)/installed: pyproject.toml
	$(OLDEST_PYTHON) -m venv $(OLDEST)
	$(DEPENDENCIES) | sed 's/>=/==/' > $(OLDEST)/floors.txt
	$(OLDEST)/bin/pip install --quiet --disable-pip-version-check --constraint $(OLDEST)/floors.txt -e '.[test]'
	touch $@
