# shellcheck shell=bash
# The steps of scenarios/lockout.sh.

# Usage: allow_tries TWO_HEX_DIGITS
# Sends TPM2_DictionaryAttackParameters. A TPM that allows no failed try is in lockout.
allow_tries() {
    local header=8002000000270000013a4000000a session=00000009400000090000000000 reply
    exec 3<>/dev/tpmrm0
    basenc --base16 --decode <<<"${header^^}${session}000000${1}000003E8000003E8" >&3
    reply=$(dd bs=4096 count=1 status=none <&3 | basenc --base16)
    exec 3>&-
    [[ ${reply:12:8} = 00000000 ]] || fail "the TPM answered $reply"
}

seal_and_lock() {
    cheapen
    run yescryptctl setup --rom-size 16M --seal tpm2
    run yescryptctl export /mnt/all.secrets
    run yescryptctl protect
    run allow_tries 00
}

locked() {
    run systemctl is-active multi-user.target
    log_in root root-password
    turned_away alice alice-password 'Login incorrect'
    logged 'dictionary-attack lockout' --identifier=yescryptctl

    run allow_tries 20
    run timeout 300 sh -c 'until systemctl is-active --quiet yescrypt-rom; do sleep 2; done'
    log_in alice alice-password
    run yescryptctl status
}
