PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

# Values reach the shell in single quotes, so that a path with spaces, quotes or dollars stays text.
quoted = '$(subst ','\'',$1)'
given = $(filter command,$(origin $1))
option = $(if $(and $(call given,$1),$(value $1)),$(call quoted,--$2=$(value $1)))

VARIABLES := DATA DATA_DIR SIMULATED MEASUREMENTS SIZE MODEL EXPERIMENT RUN STEPS ARGS PICTURES PYTHON
unexport $(VARIABLES)
UNKNOWN := $(strip $(foreach name,$(filter-out $(VARIABLES),$(.VARIABLES)),$(if $(call given,$(name)),$(name))))
ifneq ($(UNKNOWN),)
$(error Unknown variable $(UNKNOWN). The choices are: $(VARIABLES))
endif
ifneq ($(filter-out 0 1,$(SIMULATED)),)
$(error SIMULATED must be 1 or 0, not $(SIMULATED))
endif

.PHONY: help train test lint bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-6s %s\n", $$1, $$2 }' Makefile

train: $(READY) ## Train or resume [DATA=photos|celeba|natural|fastmri|beads|folder] [DATA_DIR=] [SIMULATED=1] [MEASUREMENTS=] [SIZE=] [MODEL=unrolled|paper] [EXPERIMENT=] [RUN=] [STEPS=] [ARGS=]
	@exec $(BIN)/deepphasecut train $(call option,DATA,data) $(call option,DATA_DIR,data_dir) \
		$(if $(filter 1,$(SIMULATED)),--simulated=true) $(call option,MODEL,model) \
		$(call option,MEASUREMENTS,measurements) $(call option,SIZE,size) $(call option,EXPERIMENT,experiment) \
		$(call option,RUN,run) $(call option,STEPS,steps) $(ARGS)

test: $(READY) ## Run the tests [ARGS=]
	$(BIN)/pytest $(ARGS)

lint: $(READY) ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY) ## Measure quality and speed, after `make train` [RUN=] [PICTURES=folder]
	@$(BIN)/python benchmarks/reconstruction.py $(call option,RUN,run) $(call option,PICTURES,pictures)
	@$(BIN)/python benchmarks/training_step.py
	@$(BIN)/python benchmarks/loading.py

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
