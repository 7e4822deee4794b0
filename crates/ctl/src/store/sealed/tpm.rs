//! Encrypting and decrypting with systemd-creds, by the TPM and by nothing else.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use yescrypt_core::{Bytes, Context, Result, fault};

use super::method::Tpm;

/// More than systemd lets a credential hold.
const MAX_OUTPUT: usize = 2 << 20;
/// The debugging register, which no firmware extends. systemd 252 cannot bind to none at all.
const IDLE_PCR: &str = "16";

impl Tpm {
    fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Bytes> {
        let mut child = Command::new("timeout")
            .args([
                "60",
                "systemd-creds",
                "--name=yescrypt",
                &format!("--tpm2-device={}", self.device),
            ])
            .args(arguments)
            .args(["-", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run systemd-creds")?;
        // It reads all before it writes. If it has failed already, its status will say why.
        let _ = child.stdin.take().map(|mut pipe| pipe.write_all(input));
        let mut output = Bytes::from(Vec::with_capacity(MAX_OUTPUT));
        child.stdout.take().map(|mut pipe| pipe.read_to_end(&mut output)).transpose()?;
        let end = child.wait_with_output()?;
        if !end.status.success() {
            let said = String::from_utf8_lossy(&end.stderr);
            let last = said.trim().lines().last().unwrap_or("the TPM did not answer in time");
            return Err(fault!(System, "systemd-creds failed: {}", last.trim_end_matches('.')));
        }
        Ok(output)
    }

    pub fn decrypt(&self, sealed: &[u8]) -> Result<Bytes> {
        // Early in a boot, the driver may not be there yet.
        let (start, is_a_unit) = (Instant::now(), std::env::var_os("INVOCATION_ID").is_some());
        while is_a_unit
            && self.device == "auto"
            && !Path::new("/dev/tpmrm0").exists()
            && start.elapsed().as_secs() < 10
        {
            std::thread::sleep(Duration::from_millis(100));
        }
        self.run(&["decrypt"], sealed)
    }

    /// Encrypts, and proves that the result opens.
    pub fn encrypt(&self, plain: &[u8]) -> Result<Bytes> {
        let bound_to = |pcrs: &str| {
            // Never `auto`, which without a TPM takes a key on the same disk.
            let sealed =
                self.run(&["encrypt", "--with-key=tpm2", &format!("--tpm2-pcrs={pcrs}")], plain)?;
            if *self.decrypt(&sealed)? != plain {
                return Err(fault!(System, "what the TPM sealed does not open again"));
            }
            Ok(sealed)
        };
        let sealed = match bound_to(&self.pcrs) {
            Err(_) if self.pcrs.is_empty() => bound_to(IDLE_PCR),
            first => first,
        };
        let cure = "check `systemd-creds has-tpm2`, and install the libtss2 libraries that \
            systemd suggests";
        sealed.map_err(|why| why.within("cannot seal with the TPM").cure(cure))
    }
}
