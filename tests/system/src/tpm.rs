//! A software TPM.

use std::os::unix::fs::PermissionsExt;

use crate::shell::{Background, attempt, sh, wait_until, write};

/// A kernel's resource manager frees what a program leaves in the TPM, and swtpm has none.
const FLUSHING: &str = r#"#!/bin/sh
for word; do case $word in --tpm2-device=swtpm*) device=${word#*=} ;; esac; done
echo "$*" >> /tmp/systemd-creds.log
/usr/bin/systemd-creds "$@"; status=$?
for what in -t -l; do
    tpm2_flushcontext -T "${device:-${SYSTEMD_TPM2_DEVICE:-none}}" $what
done >/dev/null 2>&1
exit $status
"#;

/// A running swtpm. Dropping it takes the TPM away.
pub struct Tpm {
    _process: Background,
    /// What `--tpm2-device` takes.
    pub device: String,
}

impl Tpm {
    /// Makes systemd-creds free what it leaves in a software TPM.
    pub fn flush_after_each_call() {
        let wrapper = "/usr/local/bin/systemd-creds";
        write(wrapper, FLUSHING);
        std::fs::set_permissions(wrapper, PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Starts the TPM with this name, which keeps its state from one start to the next.
    pub fn start(name: &str, port: u16) -> Self {
        Self::flush_after_each_call();
        sh(&format!("mkdir -p /tmp/tpm-{name}"));
        let process = Background::start(&format!(
            "exec swtpm socket --tpm2 --tpmstate dir=/tmp/tpm-{name} --server type=tcp,port={port} \
             --ctrl type=tcp,port={} --flags not-need-init,startup-clear",
            port + 1
        ));
        let device = format!("swtpm:host=127.0.0.1,port={port}");
        wait_until("the TPM answers", || attempt(&format!("tpm2_getrandom -T {device} 1")).0 == 0);
        Self { _process: process, device }
    }
}
