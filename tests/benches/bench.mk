# `make bench`. docs/performance.md explains the figures. It needs about 18 GiB of free memory.

.PHONY: bench bench-hash bench-login bench-large bench-service
bench: bench-hash bench-login bench-large

bench-hash:
	@tests/harness/need.sh libcrypt-dev
	$(CARGO) run --release --locked -p yescrypt-benches --bin hash -- $(PARTS)

bench-login: all
	$(CARGO) run --release --locked -p yescrypt-benches --bin login -- $(PARTS)

# Only what goes through yescryptd. It needs about 5 GiB.
bench-service: all
	$(CARGO) run --release --locked -p yescrypt-benches --bin login -- served flood service
	$(CARGO) run --release --locked -p yescrypt-benches --bin applications

# Openwall's published settings, on a thirty-second of their ROM; then the table of rounds.
bench-large: all
	for memory in 1M 2M 16M; do '$(BUILT)/yescryptctl' bench --rom-size 11.5G --memory $$memory --duration 3s || exit; done
	for memory in 2M 4M 16M 32M; do '$(BUILT)/yescryptctl' bench --memory $$memory --duration 3s || exit; done
	'$(BUILT)/yescryptctl' bench --rounds 6,4,2,1 --duration 2s
