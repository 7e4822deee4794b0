# `make test-vm`: what only a real kernel can show. VM picks scenarios. See docs/testing.md.

VM ?= $(basename $(notdir $(wildcard tests/vm/scenarios/*.sh)))

.PHONY: test-vm
test-vm: tools deb
	@failed=; for scenario in $(VM); do \
	    tests/vm/run.sh '$(TARGET)/deb' $$scenario || failed="$$failed $$scenario"; \
	done; test -z "$$failed" || { echo "Failed:$$failed" >&2; exit 1; }
