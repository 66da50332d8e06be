# The peers, and the emulator's calibration on them. PEERS names a folder that several builds may share.

PEERS ?= $(BUILD)/peers
WITH_PEERS = PEERS=$(abspath $(PEERS)) HEDDLE_BUILD=$(abspath $(BUILD)) PYTHONPATH=test OPENBLAS_NUM_THREADS=1

# Installs test/peers/$(1)requirements.txt into $(PEERS)/$(1)python, unless that is up to date.
install_peers = cmp -s test/peers/$(1)requirements.txt $(PEERS)/$(1)requirements.txt || { rm -rf $(PEERS)/$(1)python && \
    $(PYTHON) -m pip install -q --no-deps --target $(PEERS)/$(1)python -r test/peers/$(1)requirements.txt && \
    cp test/peers/$(1)requirements.txt $(PEERS); }

.PHONY: peers older-peers calibrate calibrate-times calibrate-fit calibrate-quick mutate-ptx
peers: ## Install Triton, CUTLASS and nvdisasm from their packages
	@$(call install_peers,)

older-peers:
	@$(call install_peers,older-)

calibrate: all peers older-peers ## Run the peers' kernels on the emulator, and list our forms that none exercises
	$(WITH_PEERS) $(PYTHON) -m calibrate $(ONLY)
	$(if $(ONLY),,$(WITH_PEERS) $(PYTHON) -m calibrate.timings)

calibrate-times: all peers ## Estimate the kernels whose times are published, and print the errors
	$(WITH_PEERS) $(PYTHON) -m calibrate.timings $(ONLY)

calibrate-fit: all peers ## Say how the clock's free figures should change to fit those times
	$(WITH_PEERS) $(PYTHON) -m calibrate.timings.fit $(ONLY)

calibrate-quick: all peers ## Run the few peers and mutants that CI does
	$(WITH_PEERS) $(PYTHON) -m pytest -q test/calibrate/quick.py

mutate-ptx: all peers ## Plant faults of synchronization in the peers' code and in Heddle's
	$(WITH_PEERS) $(PYTHON) -m calibrate.mutate $(ONLY)
