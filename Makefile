PYTHON ?= python3
PROFILE ?= quick
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: setup reproduce test lab

setup: $(INSTALLED)

reproduce: $(INSTALLED)
	$(BIN)/cfa reproduce --profile $(PROFILE) $(if $(DATA),--data "$(DATA)")

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

# A container often has no user but root. The server still wants its token, on localhost alone.
lab: $(INSTALLED)
	$(BIN)/jupyter lab --allow-root --notebook-dir notebooks notebooks/lessons/01_why_hulls.ipynb

# With an NVIDIA driver, CuPy is added, in the build that matches torch's CUDA.
$(INSTALLED): pyproject.toml CMakeLists.txt $(wildcard kernels/*)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	if nvidia-smi > /dev/null 2>&1; then \
		cuda=$$($(BIN)/python -c "import torch; print(torch.version.cuda.split('.')[0])") && \
		$(BIN)/python -m pip install --editable ".[cuda$$cuda]"; \
	fi
	touch $@
