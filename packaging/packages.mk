# `make deb` and `make dist`. Both leave their results under target/.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
DIST := pam_yescrypt-$(VERSION)

.PHONY: deb dist
# dpkg-buildpackage gets a folder of its own, and debian/rules is told where the source is.
deb:
	@tests/harness/need.sh build-essential debhelper
	rm -rf '$(TARGET)/deb' && mkdir -p '$(TARGET)/deb/build'
	cp -r packaging/debian '$(TARGET)/deb/build/'
	cd '$(TARGET)/deb/build' && env -u MAKEFLAGS SOURCE='$(CURDIR)' dpkg-buildpackage -d -b -us -uc

# What is committed, with every crate that it needs.
dist:
	rm -rf '$(TARGET)/dist' && mkdir -p '$(TARGET)/dist/$(DIST)/.cargo'
	git archive HEAD | tar -x -C '$(TARGET)/dist/$(DIST)'
	cd '$(TARGET)/dist/$(DIST)' && $(CARGO) vendor --quiet --locked --respect-source-config vendor >/dev/null
	printf '[source.crates-io]\nreplace-with = "vendored"\n\n[source.vendored]\ndirectory = "vendor"\n' \
	    > '$(TARGET)/dist/$(DIST)/.cargo/config.toml'
	tar -C '$(TARGET)/dist' --sort=name --owner=0 --group=0 --numeric-owner \
	    --mtime=@$$(git log -1 --format=%ct) -czf '$(TARGET)/dist/$(DIST).tar.gz' '$(DIST)'
	rm -rf '$(TARGET)/dist/$(DIST)'
