# `make install` and `make uninstall`. Neither needs cargo. Installing changes no PAM stack.

PAMDIR ?= $(patsubst %/pam_unix.so,%,$(firstword $(realpath $(wildcard \
    /usr/lib64/security/pam_unix.so /usr/lib/$(shell uname -m)-*/security/pam_unix.so \
    /usr/lib/*/security/pam_unix.so /usr/lib/security/pam_unix.so /lib/*/security/pam_unix.so))))
UNITDIR ?= $(PREFIX)/lib/systemd/system
DOCDIR ?= $(PREFIX)/share/doc/pam_yescrypt

SHARE := $(PREFIX)/share
UNITS := yescrypt-metrics.service yescrypt-metrics.timer \
    yescrypt-rom.service yescrypt-watch.service yescryptd.service yescryptd.socket
UNITS += yescryptd-varlink.socket
UNITS += yescrypt-check.path yescrypt-check.service
UNITS += yescrypt-protect.path yescrypt-protect.service yescrypt-protect.timer
PAGES := yescrypt.conf.5 pam_yescrypt.8 yescrypt-helper.8 yescryptd.8
DJANGO := pyproject.toml $(patsubst plugins/django/%,%,$(wildcard $(addprefix \
    plugins/django/django_yescrypt/,py.typed *.py */*.py */*/*.py)))

# Each is MODE:FROM:TO. The helper comes first, because it serves older modules too.
FILES := \
    4755:$(BUILT)/yescrypt-helper:$(LIBEXECDIR)/yescrypt-helper \
    755:$(BUILT)/yescryptd:$(LIBEXECDIR)/yescryptd \
    755:$(BUILT)/yescryptctl:$(PREFIX)/bin/yescryptctl \
    644:$(BUILT)/libpam_yescrypt.so:$(PAMDIR)/pam_yescrypt.so \
    644:$(BUILT)/libyescrypt_crypt.so:$(PREFIX)/lib/yescrypt/crypt.so \
    644:$(BUILT)/libyescrypt_slapd.so:$(PREFIX)/lib/yescrypt/pw-yescrypt.so \
    644:plugins/wordpress/yescrypt.php:$(SHARE)/yescrypt/wordpress/yescrypt.php \
    $(foreach file,$(DJANGO),644:plugins/django/$(file):$(SHARE)/yescrypt/django-yescrypt/$(file)) \
    $(foreach file,$(wildcard examples/applications/*),644:$(file):$(DOCDIR)/$(file)) \
    $(foreach unit,$(UNITS),644:conf/systemd/$(unit):$(UNITDIR)/$(unit)) \
    644:conf/systemd/80-yescrypt.preset:$(UNITDIR)-preset/80-yescrypt.preset \
    $(foreach page,$(PAGES),644:docs/man/$(page):$(SHARE)/man/man$(subst .,,$(suffix $(page)))/$(page)) \
    644:$(BUILT)/yescryptctl.man:$(SHARE)/man/man8/yescryptctl.8 \
    644:$(BUILT)/yescryptctl.bash:$(SHARE)/bash-completion/completions/yescryptctl \
    644:$(BUILT)/yescryptctl.zsh:$(SHARE)/zsh/site-functions/_yescryptctl \
    644:$(BUILT)/yescryptctl.fish:$(SHARE)/fish/vendor_completions.d/yescryptctl.fish \
    $(foreach file,$(wildcard docs/*.md docs/*.svg),644:$(file):$(DOCDIR)/$(notdir $(file))) \
    $(foreach file,$(wildcard conf/pam.d/* conf/fail2ban/* conf/prometheus/*),644:$(file):$(DOCDIR)/$(file:conf/%=examples/%))

# Units get the build's paths, and pages' links follow the examples to where they are installed.
EDIT.service := s|@PREFIX@|$(PREFIX)|; s|@LIBEXECDIR@|$(LIBEXECDIR)|
EDIT.md := s|](\.\./conf/|](examples/|g
EDIT.md += ; s|](\.\./examples/applications/|](examples/applications/|g

# Each file appears in one step, so that a login during an upgrade never finds it missing.
define install-file
	@umask 022 && mkdir -p '$(DESTDIR)$(dir $(3))'
	@$(if $(EDIT$(suffix $(2))),sed '$(EDIT$(suffix $(2)))',cat) '$(2)' > '$(DESTDIR)$(3).new'
	@chmod $(1) '$(DESTDIR)$(3).new' && mv -f '$(DESTDIR)$(3).new' '$(DESTDIR)$(3)'

endef
part = $(word $(1),$(subst :, ,$(2)))

.PHONY: install uninstall
install:
	@test -f '$(BUILT)/build-paths' || { echo 'Nothing is built yet: run make first.' >&2; exit 1; }
	@test "$$(cat '$(BUILT)/build-paths')" = '$(BUILD_PATHS)' || { \
	    echo "The build has $$(cat '$(BUILT)/build-paths'), and the module has that path compiled in." >&2; \
	    echo 'Give make and make install the same values.' >&2; exit 1; }
	@test -n '$(PAMDIR)' || { echo 'Cannot find the PAM module folder: set PAMDIR.' >&2; exit 1; }
	$(foreach file,$(FILES),$(call install-file,$(call part,1,$(file)),$(call part,2,$(file)),$(call part,3,$(file))))
	@test -e '$(DESTDIR)/etc/security/yescrypt.conf' || \
	    install -D -m 644 conf/yescrypt.conf '$(DESTDIR)/etc/security/yescrypt.conf'
	@install -d -m 755 '$(DESTDIR)/etc/security/yescrypt.conf.d'
	@install -d -m 700 '$(DESTDIR)/var/lib/yescrypt'
	@echo 'Installed. No login has changed; `yescryptctl setup` or `yescryptctl enable` does that.'

# The configuration, the seeds and the keys stay.
uninstall:
	test -n '$(DESTDIR)' || '$(PREFIX)/bin/yescryptctl' disable --removing
	rm -f $(foreach file,$(FILES),'$(DESTDIR)$(call part,3,$(file))')
