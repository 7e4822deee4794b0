# `make demo`, `make test`, and the checks that are too slow for it. See docs/testing.md.

NEED := tests/harness/need.sh
ROOT := tests/harness/root.sh
FOR_TESTS := $(TARGET)/for-tests
SCRIPTS := .ci/run run $(wildcard tests/*.sh tests/harness/*.sh tests/harness/*/*.sh tests/system/tests/host/*.sh) \
    $(wildcard packaging/debian/*inst packaging/debian/*rm) packaging/arch/PKGBUILD
SCRIPTS += packaging/dist.sh packaging/debian/tests/lifecycle $(wildcard tests/vm/*.sh tests/vm/*/*.sh)
RUST_DIRS := crates examples helper pam_yescrypt plugins src tests
# Each crate's source, and where it has layers, their order from the bottom.
IMPORTS := src pam_yescrypt/src plugins/crypt/src plugins/slapd/src tests/imports/src tests/system/src \
    crates/client/src crates/ctl/src crates/hashes/src crates/protocol/src crates/service/src \
    crates/core/src:sys,fault,log,size,fields,files,accounts,secrets,policy,requests,extras
PARSERS := hash request reply config record export shadow varlink table web
# Tests with other people's servers and tools, which take long or need a further root.
WITH_OTHERS := ansible:: authselect:: crypt_library:: cures:: databases:: directory:: git_history upgrades_keep \
    a_flood_through a_tpm_in_lockout layouts:: readers:: recipes:: servers:: varlinkctl_
FUZZ_SECONDS ?= 300
# Debian 12's lintian asks for an init.d script, and Debian 13's refuses that tag's very name.
INIT_TAG := $(if $(shell grep -s '^12' /etc/debian_version),package-supports-alternative-init-but-no-init.d-script)

# The tests' oldest hosts are Debian 12.
ifneq ($(shell getconf GNU_LIBC_VERSION),glibc 2.36)
ifneq ($(filter test test-% bench% for-tests,$(MAKECMDGOALS)),)
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER := $(CURDIR)/tests/harness/cc.sh
.PHONY: oldest-libraries
all tools bench-hash: oldest-libraries
oldest-libraries:
	@$(ROOT) bookworm libraries >/dev/null
endif
endif

.PHONY: demo test lint for-tests test-slow test-others test-model test-upgrades test-architectures
.PHONY: test-fresh test-distribution test-source-package test-protections memcheck fuzz
demo: tools all
	@root=$$($(ROOT) trixie minimal) && stage=$$(tests/harness/stage.sh) && \
	    tests/harness/start.sh --with tests/demo.sh "$$stage:$$root" /opt/tests/demo.sh

# Linking the release build takes one core, so the roots and the tests are made meanwhile. What fails
# there is done again in view. Many tests sleep, so more run at once than there are cores.
test: lint
	@$(NEED) debhelper lintian mmdebstrap debian-archive-keyring
	@{ $(ROOT) bookworm; $(ROOT) trixie; $(ROOT) trixie applications; } >/dev/null 2>&1 & \
	    $(CARGO) test --locked --workspace --no-run >/dev/null 2>&1 & \
	    $(MAKE) for-tests; status=$$?; wait; exit $$status
	$(CARGO) test --locked --workspace --no-fail-fast -- --test-threads=4 \
	    $(addprefix --skip ,$(WITH_OTHERS) upgrades::) $(TESTS)

lint: tools
	@$(NEED) shellcheck mandoc python3
	@$(CARGO) clippy --version >/dev/null 2>&1 || $(NEED) rustfmt-web rust-web-clippy
	$(CARGO) fmt --all --check
	rustfmt --edition 2024 --check tests/fuzz/parsers.rs
	@# rustfmt silently skips a whole block for one line that it cannot shorten.
	! LC_ALL=C.UTF-8 grep -rnE '.{101}' --include='*.rs' --exclude-dir=target $(RUST_DIRS)
	$(CARGO) check --locked --workspace
	@# The setuid program must not need the features that only the other programs ask for.
	$(CARGO) check --locked -p yescrypt-helper
	$(CARGO) clippy --locked --workspace --all-targets --all-features -- -D warnings
	$(CARGO) run --quiet --locked -p check-imports -- $(IMPORTS)
	shellcheck --external-sources $(SCRIPTS)
	mandoc -Tlint docs/man/*
	tests/dependencies.sh

# The product, its package, a module that panics on demand, and the roots to run them on.
for-tests: tools all deb
	@$(NEED) lintian mandoc
	mandoc -Tlint '$(BUILT)/yescryptctl.man'
	@# Rust's strings lie end to end, so lintian finds misspellings where two of them meet.
	lintian --allow-root --display-info --fail-on error,warning,info \
	    $(addprefix --suppress-tags ,spelling-error-in-binary $(INIT_TAG)) '$(TARGET)'/deb/*.changes
	install -D '$(TARGET)'/deb/libpam-yescrypt_*.deb '$(FOR_TESTS)/libpam-yescrypt.deb'
	install '$(TARGET)'/deb/yescrypt-crypt_*.deb '$(FOR_TESTS)/yescrypt-crypt.deb'
	install '$(TARGET)'/deb/yescrypt-slapd_*.deb '$(FOR_TESTS)/yescrypt-slapd.deb'
	$(CARGO) build --release --locked -p pam_yescrypt --features inject-panics --target-dir '$(TARGET)/panicking'
	install '$(TARGET)/panicking/release/libpam_yescrypt.so' '$(FOR_TESTS)/panicking.so'
	@$(ROOT) bookworm && $(ROOT) trixie && $(ROOT) trixie applications

# The 5888 MiB ROM, and a million requests to the service.
test-slow: for-tests
	YESCRYPT_SLOW=1 $(CARGO) test --locked --workspace -- --nocapture roms_and_their_strings many_requests

test-others: for-tests
	@$(ROOT) trixie servers && $(ROOT) trixie databases && $(ROOT) trixie web
	@$(ROOT) bookworm readers && $(ROOT) trixie readers
	$(CARGO) test --locked -p system-tests --test host -- --test-threads=4 $(WITH_OTHERS)

# The model test at length. MODEL is SEED:STEPS.
MODEL ?= 2:10000
test-model: for-tests
	YESCRYPT_MODEL=$(MODEL) $(CARGO) test --locked -p system-tests --test host -- --nocapture model::

test-protections: for-tests
	tests/protections.sh

# The packages of the earlier releases are built from this repository's history, and only here.
RELEASES := 12f6ce3 4e87322
test-upgrades: for-tests $(RELEASES:%=$(TARGET)/releases/%.deb)
	cp $(filter %.deb,$^) '$(FOR_TESTS)'
	$(CARGO) test --locked -p system-tests --test host -- --nocapture upgrades::

$(TARGET)/releases/%.deb:
	rm -rf '$(@D)/source' && mkdir -p '$(@D)/source'
	git archive $* | tar -x --touch -C '$(@D)/source'
	env -u MAKEFLAGS CARGO_TARGET_DIR='$(@D)/target' make -C '$(@D)/source' deb
	cp '$(@D)'/target/deb/libpam-yescrypt_*.deb '$@'

test-architectures: dist
	tests/architectures.sh '$(ARCHIVE)' $(ARCHITECTURES)

test-fresh:
	tests/fresh.sh

test-source-package: source-package
	tests/source-package.sh '$(TARGET)/source-package'

test-distribution: dist
	tests/distribution.sh '$(ARCHIVE)'

# Every kernel, the portable one included. The wiping tests read unused stack on purpose.
memcheck: tools
	@$(NEED) valgrind
	YESCRYPT_SMALL=1 $(CARGO) test --locked --test library \
	    --config 'target."cfg(all())".runner = "valgrind --error-exitcode=1 --leak-check=no"' -- --skip wiping

fuzz: $(addprefix fuzz-,$(PARSERS))

.PHONY: fuzzer
fuzzer: tools
	command -v cargo-fuzz >/dev/null || $(CARGO) install --locked cargo-fuzz
	YESCRYPT_CORPUS='$(TARGET)/corpus' $(CARGO) test --locked -p parser-properties the_seeds
	$(CARGO) fuzz build --fuzz-dir tests/fuzz --sanitizer none

fuzz-%: fuzzer
	PARSER=$* $(CARGO) fuzz run --fuzz-dir tests/fuzz --sanitizer none parsers '$(TARGET)/corpus/$*' -- -max_total_time=$(FUZZ_SECONDS)
