//! Reading a ROM's recipe and a key. Only `yescryptctl` writes them, or reads a seed.

use yescrypt_rom::{Key, KeyId, RomDigest, RomShape};

use super::Name;
use crate::fields::Record;
use crate::{Result, fault};

/// All but the seed of what makes a ROM, and where it is loaded. Checking a password needs no seed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub name: Name,
    pub shape: RomShape,
    pub lanes: u32,
    /// What a right build ends in.
    pub digest: RomDigest,
    /// The SHA-256 of the SHA-256 of each 16 MiB.
    pub checksum: RomDigest,
    pub shm_key: u32,
    /// Microseconds since 1970, which order a site's ROMs by age.
    pub created: u64,
    /// The check of the seed that is known to rebuild it.
    pub proved_seed: Option<String>,
    /// The SHA-256 of its pages' checksums, which is quicker to compare than `checksum`.
    pub page_sums: Option<RomDigest>,
}

impl Recipe {
    pub fn parse(name: Name, record: &Record<'_>) -> Result<Self> {
        let shape = RomShape::new(record.get("r")?, record.get("nrom")?)?;
        let (lanes, digest, created) =
            (record.get("lanes")?, record.get("digest")?, record.get("created")?);
        shape.check_lanes(lanes)?;
        let shm_key = parse_shm_key(record.text("shm_key")?)?;
        let checksum = record.get("checksum")?;
        let (proved_seed, page_sums) =
            (record.get("proved_seed").ok(), record.get("page_sums").ok());
        Ok(Self { name, shape, lanes, digest, checksum, shm_key, created, proved_seed, page_sums })
    }
}

/// Reads a SysV key, in decimal or after `0x`.
pub fn parse_shm_key(text: &str) -> Result<u32> {
    let key = match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => text.parse(),
    };
    match key {
        Ok(key @ 1..) => Ok(key),
        _ => Err(fault!(Invalid, "a SysV key is a number from 1 to 0xffffffff")),
    }
}

/// Reads a key's fields. The id beside the key shows damage.
pub fn parse_key(record: &Record<'_>) -> Result<Key> {
    let key = Key::from_hex(record.text("key")?)?;
    if key.id() != record.get::<KeyId>("id")? {
        return Err(fault!(Damaged, "its key is damaged"));
    }
    Ok(key)
}

/// Whose an application's key is. A site key has no owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// The group whose members may use the key, through `yescryptd`.
    pub group: String,
    /// When it began to make new hashes, in microseconds since 1970. Until then it only checks.
    pub since: Option<u64>,
}

impl Owner {
    pub fn parse(record: &Record<'_>) -> Result<Option<Self>> {
        let Ok(group) = record.text("group") else { return Ok(None) };
        let since = record.text("since").is_ok().then(|| record.get("since")).transpose()?;
        Ok(Some(Self { group: parse_group(group)?, since }))
    }
}

/// Reads a group's name, which must be safe in a file of fields and in a log line.
pub fn parse_group(text: &str) -> Result<String> {
    let fits = |c: char| c.is_alphanumeric() || "._-@$\\+".contains(c);
    if text.is_empty() || text.len() > 256 || !text.chars().all(fits) {
        return Err(fault!(Invalid, "a group's name has only letters, digits and `._-@$\\+`"));
    }
    Ok(text.into())
}
