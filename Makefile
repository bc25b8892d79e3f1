# Every target does its own set-up. `make run DOCS=folder` serves your own documents.
BIN := .venv/bin
UV := .venv-uv/bin/uv
RUNTIME := .venv/.requirements
READY := .venv/.requirements-dev

# uv installs no bytecode. If Python may not cache any, each process compiles every library anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint bench docs lock

run: $(RUNTIME)
	$(BIN)/deskcrew serve $(if $(DOCS),--docs "$(DOCS)")

test: $(READY)
	$(BIN)/python -m tests.support.downloads
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(READY)
	$(BIN)/python -m bot.reference docs

lock: $(UV)
	$(UV) pip compile -q --python-version $(file < .python-version) --no-annotate --no-header \
		pyproject.toml -o requirements.txt
	$(UV) pip compile -q --python-version $(file < .python-version) --no-annotate --no-header \
		pyproject.toml --all-extras --group dev -c requirements.txt -o requirements-dev.txt

$(UV):
	python3 -m venv .venv-uv
	.venv-uv/bin/pip install -q -c requirements-dev.txt uv

# uv finds the Python that .python-version names, or downloads it.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv -q --clear .venv

$(RUNTIME) $(READY): .venv/.%: %.txt pyproject.toml .venv/pyvenv.cfg | $(UV)
	@echo "Installing the pinned dependencies into .venv…"
	$(UV) pip install --python $(BIN)/python -r $< -e .
	@touch $@
