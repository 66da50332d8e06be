# The long comparisons on the emulator. TARGETS takes names with commas between.

TARGETS ?= all
COUNT ?= 2000
SEED ?= 0
ASSEMBLE ?= yes

.PHONY: accept
accept: all ## Run and assemble every acceptance case, on each of TARGETS and under each schedule
	$(WITH_BUILD) $(PYTHON) test/accept/run.py -t $(TARGETS) --schedules all --assemble -j $(JOBS)

.PHONY: conformance
conformance: all ## Compare every built-in, operator and cast with NumPy, on each of TARGETS
	$(WITH_BUILD) HEDDLE_TARGETS=$(TARGETS) $(PYTHON) -m pytest -q test/language

.PHONY: fuzz fuzz-programs
fuzz: fuzz-programs
fuzz-programs: all ## Compare COUNT random programs from SEED on with the reference; ASSEMBLE=no is quicker
	$(WITH_BUILD) $(PYTHON) test/generator/run.py -t $(TARGETS) --seed $(SEED) --count $(COUNT) -j $(JOBS) \
	    --depth=$(if $(filter yes,$(ASSEMBLE)),assemble,emulate)

SEEDS ?= 4
.PHONY: sweep-grids
sweep-grids: python ## Run every program of several grids under SEEDS orders of its warps, on 1, 4 and 132 units, and in a graph
	$(WITH_BUILD) $(PYTHON) test/schedule/sweep.py --seed $(SEED) --seeds $(SEEDS) -j $(JOBS) $(ONLY)

.PHONY: mutate
mutate: all ## Plant faults in scheduled IR, and count those that the checker and the emulator catch
	$(WITH_BUILD) $(PYTHON) test/mutation/run.py -j $(JOBS)

RANDOM_PROGRAMS ?= 180
.PHONY: machine
machine: all ## Check the machine code of every sample and test program, and of RANDOM_PROGRAMS, on each of TARGETS
	$(WITH_BUILD) $(PYTHON) test/machine/run.py -t $(TARGETS) --seed $(SEED) --count $(RANDOM_PROGRAMS) -j $(JOBS)
