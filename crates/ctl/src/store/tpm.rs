//! Sealing and unsealing with systemd-creds, by the TPM and by nothing else.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use base64ct::{Base64, Encoding};
use yescrypt_core::{Bytes, Fault, FaultKind, Result, fault};
use yescrypt_rom::sha256;

use crate::system::process::{self, Run};

/// systemd 252 cannot bind to no PCR at all. No program on a running system can extend this one.
const IDLE_PCR: &str = "22";

/// The PCRs that the running system extends, and what does so.
const CHANGING_PCRS: [(u32, &str); 5] = [
    (10, "the kernel's IMA"),
    (11, "systemd, at each phase of a boot,"),
    (15, "systemd, for the machine's identity,"),
    (16, "any program, such as Keylime,"),
    (23, "any program"),
];

#[derive(Clone, PartialEq)]
pub struct Tpm {
    /// As systemd-creds takes it.
    pub device: String,
    /// Empty for none.
    pub pcrs: String,
}

fn lockout() -> Fault {
    fault!(Sealed, "the TPM is in dictionary-attack lockout, which a few power cuts can cause")
        .cure(
            "yescrypt-rom.service tries again until the lockout ends. To get in sooner, run \
             `yescryptctl unlock FILE` with an export, or `tpm2_dictionarylockout --clear-lockout` \
             and then `yescryptctl rom load`",
        )
}

impl Tpm {
    /// Only the fault for a lockout has the kind `Sealed`.
    fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Bytes> {
        let mut command = Command::new("systemd-creds");
        command.arg("--name=yescrypt").arg(format!("--tpm2-device={}", self.device));
        command.args(arguments).args(["-", "-"]).env("LC_ALL", "C");
        let how = Run { input, patience: Some(Duration::from_secs(60)), interruptible: true };
        let ended = process::run(&mut command, how)?;
        if ended.status.success() {
            return Ok(ended.stdout);
        }
        // These are systemd 252's word, 257's, and the TPM's own code, which its library prints.
        let signs = ["lockout", "No locks available", "0x00000921"];
        if signs.iter().any(|sign| ended.stderr.contains(sign)) {
            return Err(lockout());
        }
        let last = ended.stderr.trim().lines().last().unwrap_or("it gave no reason");
        Err(fault!(System, "systemd-creds failed: {}", last.trim_end_matches('.')))
    }

    /// Waits a little for the driver, which early in a boot may not be there yet.
    pub fn wait_for_device(&self) {
        let deadline = Instant::now() + Duration::from_secs(10);
        while self.device == "auto" && !Path::new("/dev/tpmrm0").exists() {
            if Instant::now() > deadline {
                return;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn unseal(&self, sealed: &[u8]) -> Result<Bytes> {
        self.run(&["decrypt"], sealed).map_err(|why| match why.kind {
            FaultKind::Sealed => why,
            _ => fault!(
                Sealed,
                "the TPM does not unseal the secrets, so it was replaced or removed, or a PCR \
                 changed: {why}"
            )
            .cure(
                "run `yescryptctl import FILE` with an export, or with no TPM, `yescryptctl \
                 unlock FILE`",
            ),
        })
    }

    /// Encrypts, and proves that the result opens.
    pub fn seal(&self, plain: &[u8]) -> Result<Bytes> {
        let bound_to = |pcrs: &str| {
            // Never `auto`, which without a TPM takes a key on the same disk.
            let sealed =
                self.run(&["encrypt", "--with-key=tpm2", &format!("--tpm2-pcrs={pcrs}")], plain)?;
            if *self.run(&["decrypt"], &sealed)? != plain {
                return Err(fault!(System, "what the TPM sealed does not open again"));
            }
            Ok(sealed)
        };
        let sealed = match bound_to(&self.pcrs) {
            Err(why) if self.pcrs.is_empty() && why.kind == FaultKind::System => bound_to(IDLE_PCR),
            first => first,
        };
        sealed.map_err(|why| match why.kind {
            FaultKind::Sealed => why,
            _ => why.within("cannot seal with the TPM").cure(
                "check `systemd-creds has-tpm2`, and install the libtss2 libraries that systemd \
                 suggests",
            ),
        })
    }
}

/// Why a boot cannot meet the PCRs that a credential is bound to, if it cannot.
///
/// The PCRs are read from the credential's header, so it does not matter how they were spelled.
pub fn binding_fault(credential: &[u8]) -> Option<Fault> {
    let text: String = String::from_utf8_lossy(credential).split_whitespace().collect();
    let bytes = Base64::decode_vec(&text).ok()?;
    // An id and four sizes, of which the third is the IV's. Then the IV, and the TPM's header.
    let iv_size = u32::from_le_bytes(*bytes.get(24..)?.first_chunk()?) as usize;
    let (mask, rest) = bytes.get((32 + iv_size).next_multiple_of(8)..)?.split_first_chunk()?;
    let (mask, bank) = (u64::from_le_bytes(*mask), u16::from_le_bytes(*rest.first_chunk()?));
    // Earlier releases bound to PCR 16, which is sound if nothing had extended it.
    if mask == 1 << 16 && rest.windows(32).any(|digest| digest == policy_of_unused_pcr_16(bank)) {
        return None;
    }
    let (pcr, who) = CHANGING_PCRS.into_iter().find(|(pcr, _)| mask & 1 << pcr != 0)?;
    let fault = fault!(
        Refused,
        "the next boot cannot meet a binding to PCR {pcr}, because {who} extends it later than \
         the secrets are unsealed"
    );
    Some(fault.cure("run `yescryptctl seal --with tpm2` with `--tpm2-pcrs 7`, or `--tpm2-pcrs ''`"))
}

/// The digest that TPM2_PolicyPCR gives while PCR 16 is zero in this bank.
fn policy_of_unused_pcr_16(bank: u16) -> [u8; 32] {
    const SHA1: u16 = 4;
    let value = sha256(&vec![0; if bank == SHA1 { 20 } else { 32 }]);
    let (command, banks, selection) = (0x17f_u32.to_be_bytes(), 1_u32.to_be_bytes(), [3, 0, 0, 1]);
    sha256(&[&[0; 32], &command[..], &banks, &bank.to_be_bytes(), &selection, &value].concat())
}
