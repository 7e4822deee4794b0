# Fedora's build system defines these. The fallbacks let other systems build the package.
%{!?_pam_moduledir:%global _pam_moduledir %{_libdir}/security}
%{!?_unitdir:%global _unitdir %{_prefix}/lib/systemd/system}
%global units yescrypt-check.path yescrypt-metrics.timer yescrypt-protect.path yescrypt-protect.timer yescrypt-rom.service yescrypt-watch.service yescryptd.socket yescryptd-varlink.socket yescryptd.service
# The release build has no debug information.
%global debug_package %{nil}

Name:           pam_yescrypt
Version:        0.2.0
Release:        1%{?dist}
Summary:        Unix password authentication with a yescrypt ROM and site key
# `make dist` makes the archive. In its copy of this file, it fills in the licences and the
# versions of the crates that are linked in.
License:        @LICENCES@
Source0:        %{name}-%{version}.tar.gz
# On these, the helper has its seccomp sandbox and the hash passes its vectors.
ExclusiveArch:  x86_64 aarch64 riscv64
# Crates of pam_yescrypt yescrypt-helper yescryptd yescryptctl

BuildRequires:  cargo >= 1.89
BuildRequires:  gcc
BuildRequires:  libxcrypt-devel
BuildRequires:  make
BuildRequires:  pam-devel
BuildRequires:  selinux-policy-devel
BuildRequires:  systemd-rpm-macros
Requires:       pam%{?_isa}
Requires:       (policycoreutils if selinux-policy-base)
Requires(post): (policycoreutils if selinux-policy-base)
Recommends:     authselect
# 0.1.0 held the plug-ins too. Since all three packages obsolete it, an upgrade installs all three.
Obsoletes:      %{name} < 0.2.0

%description
pam_yescrypt takes the place of pam_unix. Its hashes can depend on a table of
gigabytes in shared memory, which a password guesser must hold too, and on a
site key, without which leaked hashes cannot be guessed at all.

Installing it changes no login. "yescryptctl enable" does that, through
authselect.

%package -n yescrypt-crypt
Summary:        Library that lets crypt() check hashes protected by pam_yescrypt
Recommends:     %{name}
Obsoletes:      %{name} < 0.2.0
# Crates of yescrypt-crypt

%description -n yescrypt-crypt
With this library loaded, an unmodified mail or web server checks password
hashes that depend on a yescrypt ROM and a secret key.

%package -n yescrypt-slapd
Summary:        OpenLDAP password module for hashes protected by pam_yescrypt
Recommends:     %{name}
Obsoletes:      %{name} < 0.2.0
# Crates of yescrypt-slapd

%description -n yescrypt-slapd
With this module, the directory server makes and checks password hashes that
depend on a yescrypt ROM and a secret key.

%prep
%autosetup

%build
make PREFIX=%{_prefix} LIBEXECDIR=%{_libexecdir}
make -C packaging/selinux -f %{_datadir}/selinux/devel/Makefile yescrypt.pp

%install
make install DESTDIR=%{buildroot} PREFIX=%{_prefix} LIBEXECDIR=%{_libexecdir} \
    PAMDIR=%{_pam_moduledir} UNITDIR=%{_unitdir} DOCDIR=%{_docdir}/%{name}
chmod 755 %{buildroot}%{_pam_moduledir}/pam_yescrypt.so
strip %{buildroot}%{_bindir}/* %{buildroot}%{_libexecdir}/* %{buildroot}%{_pam_moduledir}/*
chmod 755 %{buildroot}%{_prefix}/lib/yescrypt/*.so
strip %{buildroot}%{_prefix}/lib/yescrypt/*.so
install -D -m 644 packaging/selinux/yescrypt.pp %{buildroot}%{_datadir}/selinux/packages/yescrypt.pp
install -m 644 CHANGELOG.md %{buildroot}%{_docdir}/%{name}
# A scriptlet may not fail, so dnf is what refuses a removal that could lock people out.
install -d %{buildroot}/etc/dnf/protected.d
echo %{name} > %{buildroot}/etc/dnf/protected.d/%{name}.conf

%check
# The system tests need root and Debian, so this is only a known answer.
echo pleaseletmein | %{buildroot}%{_bindir}/yescryptctl verify \
    '$y$j7D$LdJMENpBABJJ3hIHjB1Bi.$MpcIFGNF/2yn.6pugGKCS3k6Js5sbJ7j3qLBBqKLUk4'

%post
if [ -e /etc/selinux/config ]; then
    semodule -X 200 -i %{_datadir}/selinux/packages/yescrypt.pp &&
        restorecon -Ri %{_libexecdir}/yescrypt* /var/lib/yescrypt /run/yescrypt* ||
        echo "The SELinux module is not in force; see %{_docdir}/%{name}/confinement.md." >&2
fi
%{?systemd_post:%systemd_post %{units}}
if [ "$1" -gt 1 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    # The loader gives checksums to a ROM that an earlier release loaded.
    systemctl try-restart yescrypt-rom.service || :
    # Under this sysctl, the ROM would go with the watcher.
    if [ "$(cat /proc/sys/kernel/shm_rmid_forced)" = 0 ]; then
        systemctl try-restart yescrypt-watch.service || :
    fi
fi

%preun
# The module is about to go, so pam_unix must come back even if some accounts
# still need a ROM or key. The first command names those.
if [ "$1" -eq 0 ]; then
    %{_bindir}/yescryptctl disable --removing || %{_bindir}/yescryptctl disable --force || :
fi
%{?systemd_preun:%systemd_preun %{units}}

%postun
if [ "$1" -eq 0 ] && command -v semodule >/dev/null; then
    semodule -X 200 -r yescrypt || :
fi
%{?systemd_postun_with_restart:%systemd_postun_with_restart yescryptd.service}

%files
%license LICENSE-MIT LICENSE-APACHE COPYRIGHT
%doc %{_docdir}/%{name}
%config(noreplace) /etc/security/yescrypt.conf
%dir /etc/security/yescrypt.conf.d
%config(noreplace) /etc/dnf/protected.d/%{name}.conf
%dir %attr(0700,root,root) /var/lib/yescrypt
%attr(4755,root,root) %{_libexecdir}/yescrypt-helper
%{_libexecdir}/yescryptd
%{_bindir}/yescryptctl
%{_pam_moduledir}/pam_yescrypt.so
%{_unitdir}/yescrypt*
%{_unitdir}-preset/80-yescrypt.preset
%{_datadir}/yescrypt
%{_datadir}/selinux/packages/yescrypt.pp
%{_datadir}/bash-completion/completions/yescryptctl
%{_datadir}/fish/vendor_completions.d/yescryptctl.fish
%{_datadir}/zsh/site-functions/_yescryptctl
%{_mandir}/man5/yescrypt.conf.5*
%{_mandir}/man8/*yescrypt*.8*

%files -n yescrypt-crypt
%license LICENSE-MIT LICENSE-APACHE COPYRIGHT
%dir %{_prefix}/lib/yescrypt
%{_prefix}/lib/yescrypt/crypt.so

%files -n yescrypt-slapd
%license LICENSE-MIT LICENSE-APACHE COPYRIGHT
%dir %{_prefix}/lib/yescrypt
%{_prefix}/lib/yescrypt/pw-yescrypt.so

%changelog
* Tue Dec 29 2026 The pam_yescrypt developers <pam-yescrypt@example.invalid> - 0.2.0-1
- New upstream release. CHANGELOG.md lists the changes and the upgrade steps.

* Fri Dec 25 2026 The pam_yescrypt developers <pam-yescrypt@example.invalid> - 0.1.0-1
- First release.
