PYTHON ?= python3
PIP := .venv/bin/python -m pip install --quiet --constraint constraints.txt
IN_VENV := PATH="$$PWD/.venv/bin:$$PATH"

.PHONY: demo test test-training test-kubelet test-nodes test-browser test-slow test-frameworks lint bench soak docs bytecode

# Train on three ranks, as processes. Then again, with a rank killed: the weights are the same.
demo: .venv/package.stamp .venv/torch.stamp
	$(IN_VENV) oarlock run --nodes 3 -- python examples/keep.py
	$(IN_VENV) oarlock run --nodes 3 --max-restarts 1 -- python examples/keep.py --crash-at 130

# Needs no root: real processes, and real API servers on loopback. Half of the workers are waiting.
test: bytecode .venv/torch.stamp
	$(IN_VENV) pytest --numprocesses 4 $(ARGS)

# Needs no root: the examples and launchers, on several PyTorch ranks each.
test-training: bytecode .venv/torch.stamp
	$(IN_VENV) pytest --numprocesses 2 -m training $(ARGS)

# Needs root: a one-node cluster with a real kubelet.
test-kubelet: .venv/dev.stamp .venv/torch.stamp
	$(IN_VENV) pytest -m 'kubelet and not (frameworks or slow)' $(ARGS)

# Needs root: several real nodes, which lose power, are cut off and freeze.
test-nodes: .venv/dev.stamp .venv/torch.stamp
	$(IN_VENV) pytest -m 'nodes and not (frameworks or slow)' $(ARGS)

# Needs Chromium, which it installs as root: the dashboard.
test-browser: .venv/dev.stamp .venv/torch.stamp
	$(IN_VENV) pytest -m browser $(ARGS)

# Needs root: the tests of every tier that take too long for CI.
test-slow: .venv/dev.stamp .venv/torch.stamp
	$(IN_VENV) pytest -m slow $(ARGS)

# Installs every framework, several GB in all. The tests on a kubelet need root.
test-frameworks: .venv/dev.stamp .venv/torch.stamp
	$(IN_VENV) python -m testbed environments
	$(IN_VENV) pytest -m frameworks $(ARGS)

lint: .venv/dev.stamp
	$(IN_VENV) ruff check
	$(IN_VENV) ruff format --check
	$(IN_VENV) mypy
	$(IN_VENV) lint-imports

bench: bytecode .venv/torch.stamp
	$(IN_VENV) python -m bench $(ARGS)

# Needs no root: 2,000 random faults against the operator, on a real API server.
soak: .venv/dev.stamp
	$(IN_VENV) python -m soak $(ARGS)

# Rewrite what is generated from the code: parts of docs/, and the kustomize base and the Helm chart.
docs: .venv/dev.stamp
	$(IN_VENV) python -m docs.generate
	$(IN_VENV) python -m deploy.generate

# As an installed package has. Under PYTHONDONTWRITEBYTECODE, each process would compile it anew.
bytecode: .venv/dev.stamp
	$(IN_VENV) python -m compileall -q src testbed soak tests/support

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/package.stamp: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(PIP) --editable .
	@touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(PIP) --editable '.[dev]'
	@touch $@ .venv/package.stamp

.venv/torch.stamp: constraints.txt | .venv/pyvenv.cfg
	$(PIP) torch==2.13.0 numpy
	@touch $@
