# shellcheck shell=bash
# A person at a real getty. ttyS3 is wired to ttyS2, where line.service runs.

exec {keyboard}<>/dev/ttyS3
stty raw -echo clocal <&"$keyboard"
PROMPT='[$#] $'

# Reads until the screen matches a pattern, and leaves what it read in $screen.
await() {
    local letter
    screen=
    until [[ $screen =~ $1 ]]; do
        IFS= read -r -N 1 -t 180 -u "$keyboard" letter || fail "no '$1' came, only: $screen"
        screen+=$letter
    done
}

# Usage: answer PATTERN LINE
answer() {
    await "$1"
    printf '%s\n' "$2" >&"$keyboard"
}

# Usage: offer USER PASSWORD
offer() {
    run : login "$@"
    systemctl stop line.service
    # A refused login has prompted again, and that prompt is not the new getty's.
    while IFS= read -r -N 1 -t 1 -u "$keyboard" _; do :; done
    systemctl start line.service
    answer 'login: $' "$1"
    answer 'Password: $' "$2"
}

# Usage: log_in USER PASSWORD. The shell then waits for a command.
log_in() {
    offer "$@"
    await "$PROMPT|login: \$|Login incorrect"
    [[ $screen =~ $PROMPT ]] || fail "$1 did not get in: $screen"
    enter 'id -un'
    shows "[[:space:]]$1[[:space:]]"
}

# Usage: turned_away USER PASSWORD PATTERN
turned_away() {
    offer "$1" "$2"
    await "$PROMPT|login: \$|$3"
    [[ $screen =~ $3 ]] || fail "$1 was not told '$3': $screen"
}

enter() {
    run : type "$1"
    printf '%s\n' "$1" >&"$keyboard"
}

# Waits for the shell's prompt, and checks what came before it.
shows() {
    await "$PROMPT"
    [[ $screen =~ $1 ]] || fail "no '$1' in: $screen"
}
