//! Writing recipes, seeds and keys, and reading a seed. No login needs any of this.

use yescrypt_core::fields::Record;
use yescrypt_core::secrets::{FileKind, Owner, Recipe};
use yescrypt_core::{Bytes, Result, fault};
use yescrypt_rom::{Key, from_hex, sha256, to_hex, wipe_stack};
use zeroize::Zeroizing;

use super::secret::{Secret, SecretRecord};
use super::vault;

/// The longest seed.
pub const MAX_SEED: usize = 64 << 10;

/// A recipe's fields, without a format line.
pub fn recipe_fields(recipe: &Recipe) -> String {
    let Recipe { shape, lanes, digest, checksum, shm_key, created, .. } = recipe;
    let (r, nrom) = (shape.r(), shape.nrom());
    let mut fields = format!(
        "r = {r}\nnrom = {nrom}\nlanes = {lanes}\ndigest = {digest}\nchecksum = {checksum}\n\
         shm_key = {shm_key:#010x}\ncreated = {created}\n"
    );
    if let Some(check) = &recipe.proved_seed {
        fields += &format!("proved_seed = {check}\n");
    }
    if let Some(digest) = &recipe.page_sums {
        fields += &format!("page_sums = {digest}\n");
    }
    fields
}

/// The ROM's seed, unless it is known to be another ROM's.
pub fn read_seed(recipe: &Recipe) -> Result<Bytes> {
    FileKind::Seed.read(&recipe.name, vault::line, |record| {
        let seed = parse_seed(record)?;
        if is_proved(recipe, &seed) == Some(false) {
            return Err(fault!(Damaged, "it is not the seed of ROM {}", recipe.name));
        }
        Ok(seed)
    })
}

/// Whether `seed` is the one that built the ROM, if the recipe says.
pub fn is_proved(recipe: &Recipe, seed: &[u8]) -> Option<bool> {
    recipe.proved_seed.as_ref().map(|check| *check == seed_check(seed))
}

/// Reads a seed's fields. Without its check, damage would show only at the next boot.
pub fn parse_seed(record: &Record<'_>) -> Result<Bytes> {
    let hex = record.text("seed")?;
    let mut seed = Zeroizing::new(vec![0; hex.len() / 2]);
    let whole = from_hex(hex, &mut seed).is_ok() && record.text("seed_check")? == seed_check(&seed);
    if whole { Ok(seed) } else { Err(fault!(Damaged, "its seed is damaged")) }
}

/// A short digest, which identifies a seed without giving it away.
pub fn seed_check(seed: &[u8]) -> String {
    let mut check = String::new();
    to_hex(&sha256(seed)[..8], &mut check);
    wipe_stack();
    check
}

/// A seed's fields, without a format line.
pub fn seed_record(seed: &[u8]) -> SecretRecord {
    let public = format!("seed_check = {}\n", seed_check(seed));
    SecretRecord { public, secret: Secret::new("seed", seed) }
}

/// A key's fields, without a format line.
pub fn key_record(key: &Key, owner: Option<&Owner>) -> SecretRecord {
    let mut public = format!("id = {}\n", key.id());
    if let Some(Owner { group, since }) = owner {
        public += &format!("group = {group}\n");
        public.extend(since.map(|since| format!("since = {since}\n")));
    }
    SecretRecord { public, secret: Secret::new("key", key.expose()) }
}
