# `make deb`, `make dist` and `make source-package`. Each leaves its results under target/.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
DIST := pam_yescrypt-$(VERSION)
ARCHIVE := $(TARGET)/dist/$(DIST).tar.gz

.PHONY: deb dist source-package
# The binary packages of the work tree, built with whatever cargo is on the PATH. dpkg-buildpackage
# gets a folder of its own, and debian/rules is told where the source is.
deb: tools
	@tests/harness/need.sh debhelper python3
	rm -rf '$(TARGET)/deb' && mkdir -p '$(TARGET)/deb/build'
	cp -r packaging/debian '$(TARGET)/deb/build/'
	packaging/crates.py copyright >> '$(TARGET)/deb/build/debian/copyright'
	cd '$(TARGET)/deb/build' && env -u MAKEFLAGS SOURCE='$(CURDIR)' DEB_BUILD_OPTIONS=nocheck \
	    dpkg-buildpackage -d -b -us -uc

dist:
	packaging/dist.sh '$(TARGET)/dist' $(VERSION)

source-package: dist
	@tests/harness/need.sh dpkg-dev
	rm -rf '$(TARGET)/source-package' && mkdir '$(TARGET)/source-package'
	cd '$(TARGET)/source-package' && cp '$(ARCHIVE)' pam-yescrypt_$(VERSION).orig.tar.gz && \
	    tar -xf '$(ARCHIVE)' && cp -a $(DIST)/packaging/debian $(DIST) && \
	    dpkg-source --build $(DIST) && rm -r $(DIST)
