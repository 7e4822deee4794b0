# Entry points: make, and make install, demo, test, bench, deb, dist and source-package.

PREFIX ?= /usr
LIBEXECDIR ?= $(PREFIX)/libexec
CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
BUILT := $(TARGET)/release
BUILD_PATHS := PREFIX=$(PREFIX) LIBEXECDIR=$(LIBEXECDIR)

# The module executes the helper by a path that is fixed at build time.
export YESCRYPT_LIBEXECDIR := $(LIBEXECDIR)

.PHONY: all tools clean
all:
	@rm -f '$(BUILT)/build-paths'
	$(CARGO) build --release --locked -p pam_yescrypt -p yescrypt-helper -p yescryptd -p yescryptctl \
	    -p yescrypt-crypt -p yescrypt-slapd
	@for what in man bash zsh fish; do \
	    '$(BUILT)/yescryptctl' generate $$what > '$(BUILT)/yescryptctl.'$$what || exit; done
	@echo '$(BUILD_PATHS)' > '$(BUILT)/build-paths'

# On Debian, installs what a build needs. A cargo that is there already, as from rustup, is used.
tools:
	@tests/harness/need.sh build-essential libcrypt-dev ca-certificates
	@command -v $(firstword $(CARGO)) >/dev/null || tests/harness/need.sh cargo-web rustc-web

clean:
	$(CARGO) clean

include packaging/install.mk packaging/packages.mk tests/tests.mk tests/benches/bench.mk
include tests/vm/vm.mk
include tests/applications.mk
include tests/web/web.mk
