# shellcheck shell=sh disable=SC2154
# Sourced by run.sh: booting the disk. The emulator sees the work folder as /mnt.

mount --bind "$work" "$emulator/mnt"
mount --rbind /dev "$emulator/dev"
mount -t proc proc "$emulator/proc"
cp "$guest/boot/vmlinuz" "$work"

# Two serial ports back to back: a getty runs on one, and the test types at the other.
mkfifo "$work/line.in" "$work/line.out"
ln "$work/line.in" "$work/keyboard.out"
ln "$work/line.out" "$work/keyboard.in"

# A TPM keeps its state under its name, and ends when the machine does.
start_tpm() {
    mkdir -p "$work/tpm-$1"
    chroot "$emulator" swtpm socket --tpm2 --daemon --terminate --tpmstate "dir=/mnt/tpm-$1" \
        --ctrl type=unixio,path=/mnt/tpm.socket
}

# Usage: boot STEP [--tpm NAME] [--kernel ARGUMENTS] [QEMU_OPTION]...
# The kernel has neither AppArmor nor SELinux unless ARGUMENTS name one.
# Boots, runs the function STEP of the guest's script, and powers off. Fails unless STEP passed.
boot() {
    step=$1 arguments=lsm=landlock,yama started=$(date +%s)
    shift
    while :; do
        case ${1:-} in
        --kernel) arguments=$2 ;;
        --tpm)
            start_tpm "$2"
            set -- "$@" -chardev socket,id=swtpm,path=/mnt/tpm.socket \
                -tpmdev emulator,id=tpm,chardev=swtpm -device tpm-crb,tpmdev=tpm
            ;;
        *) break ;;
        esac
        shift 2
    done
    timeout --foreground 30m chroot "$emulator" qemu-system-x86_64 -nodefaults -nic none \
        -display none -no-reboot -machine q35 -accel tcg -smp 1 -m 1G -device virtio-rng-pci \
        -drive file=/mnt/disk,format=raw,cache=unsafe,if=none,id=disk \
        -device nvme,drive=disk,serial=disk -drive file=/mnt/stick,format=raw,if=virtio \
        -serial "file:/mnt/$step.console" -serial "file:/mnt/$step.log" \
        -serial pipe:/mnt/line -serial pipe:/mnt/keyboard -kernel /mnt/vmlinuz \
        -append "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 mitigations=off \
            cryptomgr.notests no_timer_check audit_backlog_limit=8192 \
            SCENARIO=$scenario STEP=$step $arguments" "$@" </dev/null ||
        echo "The emulator failed, or ran out of time." >&2
    if ! grep -q "^passed $step" "$work/$step.log"; then
        tail -n 20 "$work/$step.console" >&2
        tail -n 80 "$work/$step.log" >&2
        die "$scenario: $step failed; the logs and the disk are in $work"
    fi
    echo "$scenario: $step ($(($(date +%s) - started)) s)"
}
