ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
READY := .venv/.installed

# Values reach the shell in single quotes, so that a path with spaces, quotes or dollars stays text.
quoted = '$(subst ','\'',$1)'
given = $(filter command,$(origin $1))
option = $(if $(value $1),$(call quoted,--$2=$(value $1)))

VARIABLES := DATA DATA_DIR SIMULATED MEASUREMENTS INIT SIZE MODEL EXPERIMENT RUN STEPS DEVICES ARGS \
	PARTITION ACCOUNT NODES GPUS CPUS TIME MEM QOS CONSTRAINT GPU_TYPE SBATCH DRY ENTITY PICTURES PYTHON
unexport $(VARIABLES)
UNKNOWN := $(strip $(foreach name,$(filter-out $(VARIABLES),$(.VARIABLES)),$(if $(call given,$(name)),$(name))))
ifneq ($(UNKNOWN),)
$(error Unknown variable $(UNKNOWN). The choices are: $(VARIABLES))
endif
ifneq ($(filter-out 0 1,$(SIMULATED) $(DRY)),)
$(error SIMULATED and DRY must be 1 or 0)
endif

TRAINING = $(call option,DATA,data) $(call option,DATA_DIR,data_dir) $(if $(filter 1,$(SIMULATED)),--simulated=true) \
	$(call option,MEASUREMENTS,measurements) $(call option,INIT,init) $(call option,SIZE,size) $(call option,MODEL,model) \
	$(call option,EXPERIMENT,experiment) $(call option,RUN,run) $(call option,STEPS,steps) \
	$(call option,DEVICES,devices) $(ARGS)
DRY_RUN = $(if $(filter 1,$(DRY)),--dry)

.PHONY: help train submit evaluate dashboard sync test test-gpu test-slurm lint bench bench-gpu

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

train: $(READY) ## Train or resume [DATA=photos|celeba|natural|fastmri|beads|crystals|folder] [DATA_DIR=] [SIMULATED=1] [MEASUREMENTS=] [INIT=] [SIZE=] [MODEL=unrolled|paper] [EXPERIMENT=] [RUN=] [STEPS=] [DEVICES=] [ARGS=]
	@exec $(BIN)/deepphasecut train $(TRAINING)

submit: $(READY) ## The same as a SLURM job [PARTITION=] [ACCOUNT=] [NODES=] [GPUS=] [CPUS=] [TIME=] [MEM=] [QOS=] [CONSTRAINT=] [GPU_TYPE=] [SBATCH=] [DRY=1]
	@$(BIN)/deepphasecut submit $(call option,PARTITION,partition) $(call option,ACCOUNT,account) \
		$(call option,NODES,nodes) $(call option,GPUS,gpus) $(call option,CPUS,cpus) $(call option,TIME,time) \
		$(call option,MEM,mem) $(call option,QOS,qos) $(call option,CONSTRAINT,constraint) \
		$(call option,GPU_TYPE,gpu-type) $(call option,SBATCH,sbatch) \
		$(DRY_RUN) $(TRAINING)

evaluate: $(READY) ## Tables and pictures for a run, beside every baseline; it takes the variables of `make train`
	@$(BIN)/deepphasecut evaluate $(TRAINING)

dashboard: $(READY) ## Save a W&B workspace of the runs' charts [ENTITY=] [DRY=1] [ARGS=--wandb.project=]
	@$(BIN)/deepphasecut dashboard $(call option,ENTITY,entity) $(DRY_RUN) $(TRAINING)

sync: $(READY) ## Send an offline run to W&B [RUN=, or the variables of `make train`] [DRY=1]
	@$(BIN)/deepphasecut sync $(DRY_RUN) $(TRAINING)

test: $(READY) ## Run the tests [ARGS=]
	$(BIN)/pytest $(ARGS)

test-gpu: $(READY) ## Run the tests that need CUDA
	$(BIN)/pytest -m gpu $(ARGS)

test-slurm: $(READY) ## Run a job on a private, one-machine SLURM
	$(BIN)/pytest -m slurm $(ARGS)

lint: $(READY) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
ifneq ($(wildcard deepphasecut/datamodules/__init__.py),)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache
else
# These two see the whole package only through its symlinks. A checkout without them is checked in a copy.
	rm -rf build/lint && mkdir -p build/lint && cp -R pyproject.toml deepphasecut build/lint
	cd build/lint/deepphasecut && rm -f callbacks datamodules experiments
	cp -R callbacks datamodules experiments build/lint/deepphasecut
	cd build/lint && ../../$(BIN)/mypy --cache-dir=../../.mypy_cache
	cd build/lint && ../../$(BIN)/lint-imports --no-logo --no-cache
endif

bench: $(READY) ## Measure quality and speed [RUN=] [PICTURES=folder] [ARGS=]
	@$(BIN)/python benchmarks/run.py $(call option,RUN,run) $(call option,PICTURES,pictures) $(ARGS)

bench-gpu: $(READY) ## Measure training, saving and reconstruction rates, on a GPU if there is one [ARGS=]
	@$(BIN)/python benchmarks/throughput.py $(ARGS)

$(READY): pyproject.toml constraints.txt
	@echo 'Installing into .venv' >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]' >&2
	@touch $@
