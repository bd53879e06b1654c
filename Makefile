BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: lint links

lint: links
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	cd build/links && $(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy tritree

# mypy does not follow the package-dir mapping, so it reads the package as it is installed.
links:
	@mkdir -p build/links/tritree
	@find build/links/tritree -maxdepth 1 -type l ! -exec test -e {} \; -delete
	@for part in tritree/*.py tritree/api tritree/cli model gateware sim hw; do \
		ln -sfn ../../../$$part build/links/tritree/$$(basename $$part); done
