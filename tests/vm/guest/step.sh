# shellcheck shell=bash
# What step.service runs inside the machine: the function $STEP of $SCENARIO.sh.
set -eEuo pipefail

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Runs a command, and shows it with the time since the boot.
run() {
    local now
    read -r now _ </proc/uptime
    echo "[$now] $*" >&2
    "$@"
}

# Usage: prints STATUS PATTERN COMMAND...
prints() {
    local wanted=$1 pattern=$2 status=0 output
    shift 2
    run : "$@"
    output=$("$@" 2>&1) || status=$?
    echo "$output"
    [[ $status = "$wanted" ]] || fail "exit status $status, not $wanted"
    [[ $output =~ $pattern ]] || fail "nothing matches: $pattern"
}

# Under emulation, a hash of the usual cost takes seconds.
cheapen() { echo 'memory = 2M' >>/etc/security/yescrypt.conf; }

hash_of() { getent shadow "$1" | cut -d: -f2; }

# Usage: logged PATTERN [JOURNALCTL_OPTION]...
logged() {
    journalctl --sync
    journalctl --boot --quiet --output=cat "${@:2}" | grep -E "$1" || fail "not logged: $1"
}

explain_failure() {
    journalctl --boot --no-pager --no-hostname --lines=30 _TRANSPORT=syslog
}

trap 'echo "FAILED: $BASH_COMMAND" >&2' ERR
trap '[[ $? = 0 ]] || explain_failure' EXIT
# shellcheck source=tests/vm/guest/terminal.sh
. /mnt/terminal.sh
# shellcheck source=/dev/null
. "/mnt/$SCENARIO.sh"
"$STEP"
echo "passed $STEP"
