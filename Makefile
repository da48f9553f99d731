BIN := .venv/bin

.PHONY: demo test test-fast chaos boot-test bench lint install pins

demo:  ## Watch the real stack work on a scripted model. ARGS=--once cleans up at the end
	@sh scripts/setup.sh demo
	@$(BIN)/longwatch demo $(ARGS)

test: lint  ## Every check. ARGS goes to pytest
	@sh scripts/setup.sh dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python scripts/isolated.py $(BIN)/pytest -n 4 --dist worksteal $(ARGS)

test-fast:  ## The rules, on a fake terminal and SQLite, in under a minute
	@sh scripts/setup.sh dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python scripts/isolated.py $(BIN)/pytest -n 3 --dist worksteal \
		-m "rules and not stack" -k "not postgresql" $(ARGS)

chaos:  ## Break a running stack for ten minutes or more. ARGS="--seed 2 --cluster"
	@sh scripts/setup.sh dev
	$(BIN)/python -m tests.chaos $(ARGS)

boot-test:  ## As root: install, restart, OOM and reboot under systemd, in an emulated Debian
	@sh scripts/setup.sh dev
	$(BIN)/python -m tests.boot $(ARGS)

bench:  ## The stack's figures, each beside its baseline
	@sh scripts/setup.sh dev
	$(BIN)/python scripts/isolated.py $(BIN)/python benchmarks/stack.py $(ARGS)

lint:
	@sh scripts/setup.sh dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

install:  ## Put `longwatch` in ~/.local/bin, for real use
	@sh scripts/setup.sh postgres
	@mkdir -p "$(HOME)/.local/bin"
	ln -sf "$(CURDIR)/$(BIN)/longwatch" "$(HOME)/.local/bin/longwatch"
	@command -v longwatch >/dev/null || echo "Add $(HOME)/.local/bin to your PATH."
	@echo "Next: longwatch init"

pins:  ## Pin the versions that are installed
	$(BIN)/pip list --format=freeze --exclude longwatch --exclude pip --exclude setuptools >constraints.txt
