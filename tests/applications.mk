# The demonstration and the benchmark of docs/applications.md.

.PHONY: demo-directory bench-applications
demo-directory: tools all
	@root=$$($(ROOT) trixie applications) && stage=$$(tests/harness/stage.sh) && \
	    tests/harness/start.sh --with tests/demo-directory.sh "$$stage:$$root" \
	        /opt/tests/demo-directory.sh

bench: bench-applications
bench-applications: all
	$(CARGO) run --release --locked -p yescrypt-benches --bin applications
