# shellcheck shell=bash
# The steps of scenarios/seal.sh. /mnt is not on the disk.

all_is_well() {
    run systemctl is-active yescrypt-rom.service
    log_in alice alice-password
    log_in bob bob-password
    run yescryptctl status
}

# Usage: only_root_gets_in CURE
only_root_gets_in() {
    run systemctl is-active multi-user.target
    log_in root root-password
    turned_away alice alice-password 'Login incorrect'
    logged "$1" --identifier=yescryptctl
    logged 'pam_yescrypt\(login:auth\).*sealed.*yescryptctl rom load'
    prints 1 "$1" yescryptctl status
}

set_up() {
    cheapen
    run yescryptctl setup --rom-size 16M --seal tpm2
    run yescryptctl export /mnt/first.secrets
    run yescryptctl protect
    log_in alice alice-password
    prints 0 'ROM.*main' yescryptctl explain "$(hash_of alice)"

    run yescryptctl key create second
    run yescryptctl rom create second --size 8M
    run yescryptctl export /mnt/all.secrets
    run yescryptctl key apply second
    run yescryptctl key remove main
    run yescryptctl key restore main
    run yescryptctl rom remove second
    run yescryptctl rom restore second
    run yescryptctl rom load

    # From here on alice needs the first ROM, and bob the second.
    echo 'rom = second' >>/etc/security/yescrypt.conf
    log_in bob bob-password
    prints 0 'ROM.*second' yescryptctl explain "$(hash_of bob)"
    echo 'rehash = no' >>/etc/security/yescrypt.conf
    run yescryptctl status
}

same_tpm() {
    all_is_well
    turned_away alice wrong-password 'Login incorrect'
    prints 0 '^ramfs$' findmnt --noheadings --output FSTYPE /run/yescrypt-secrets
    run yescryptctl audit --check
    # The key and the ROM that were set aside came back whole.
    run yescryptctl export /mnt/again.secrets
    run cmp /mnt/all.secrets /mnt/again.secrets
}

other_tpm() {
    only_root_gets_in 'yescryptctl import'
    run yescryptctl import /mnt/all.secrets
    run yescryptctl rom load
    log_in alice alice-password
    run yescryptctl status
}

sealed_afresh() {
    all_is_well
    run yescryptctl seal --with external
    log_in alice alice-password
}

with_credential() {
    [[ ! -e /dev/tpm0 ]] || fail "this boot should have no TPM"
    all_is_well
}

without_credential() {
    only_root_gets_in 'yescryptctl unlock'
    run yescryptctl unlock </mnt/all.secrets
    log_in alice alice-password
    run yescryptctl unseal
    log_in bob bob-password
    run yescryptctl status
}
