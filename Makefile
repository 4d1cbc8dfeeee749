# `make install MPI=` leaves out the bundled MPICH, for a machine that has its own MPI.
PYTHON ?= python$(shell cat .python-version)
TORCH ?= torch
MPI ?= mpich
RANKS ?= 2
DEMO ?= runs/demo

comma := ,
BIN := $(CURDIR)/.venv/bin
INSTALLED := .venv/installed
export PATH := $(BIN):$(PATH)

.PHONY: install demo test lint check-slurm check-windows gpu-check bench reproduce model-paper model-lorentzian model-arpes clean

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" -e ".[dev$(if $(MPI),$(comma)$(MPI))]"
	touch $@

demo: $(INSTALLED)
	mkdir -p $(DEMO)
	env mpirun -n $(RANKS) scba-generate -o $(DEMO)/spectra.h5 --sobol 1326
	$(BIN)/surrogate-fit $(DEMO)/spectra.h5 -o $(DEMO)/poles.safetensors
	$(BIN)/surrogate-evaluate $(DEMO)/spectra.h5 $(DEMO)/poles.safetensors -o $(DEMO)/report.html
	$(BIN)/surrogate-predict --model $(DEMO)/poles.safetensors --at -0.34 0.23 0.4 \
		-o $(DEMO)/cuprate.csv --plot $(DEMO)/cuprate.png

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	$(BIN)/pytest -q

# These two install Debian packages, and say so first.
check-slurm check-windows: check-%: $(INSTALLED)
	.ci/$*

gpu-check: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu

bench: $(INSTALLED)
	set -e; for name in solver accuracy scaling shipped zone training intervals dkl inversion commands; do \
		$(BIN)/python -m benchmarks.$$name; done
	$(BIN)/python -m benchmarks.inversion_arpes --cuts 40 --dos 100 --edcs 20 --phonon 12 --ring 8 --controls 18
	$(BIN)/python -m benchmarks.inversion_arpes --peaks 40 --first-seed 13000
	$(BIN)/python -m benchmarks.inversion --study 50 --hard 20 --edcs 9 --clean 10 --controls 10
	$(BIN)/python -m benchmarks.surrogates --full
	$(BIN)/python -m benchmarks.dkl --paper
	$(BIN)/python -m benchmarks.scaling --large

reproduce: $(INSTALLED)
	$(BIN)/python -m benchmarks.reproduce runs/reproduce

model-paper: SWEEP := --grid 51
model-paper: FIT := --set poles=128 --set width=160 --set batch_size=256 --epochs 65
model-lorentzian: SWEEP := --preset lorentzian --eta 0.05 --window -8 10 --n-omega 451 --sobol 4096
model-lorentzian: FIT := --set poles=64 --set width=96 --set batch_size=128 --epochs 700
model-arpes: SWEEP := --preset lorentzian --eta 0.05 --window -6 8 --n-omega 351 --particle electron --sobol 4096 --zone
model-arpes: FIT := --target zone
model-paper model-lorentzian model-arpes: model-%: $(INSTALLED)
	mkdir -p runs/trained
	env mpirun -n $(RANKS) scba-generate -o runs/trained/$*.h5 $(SWEEP)
	$(BIN)/surrogate-fit runs/trained/$*.h5 -o runs/trained/$*.safetensors $(FIT)
	cp runs/trained/$*.safetensors surrogate/trained/

clean:
	rm -rf .venv build dist *.egg-info
