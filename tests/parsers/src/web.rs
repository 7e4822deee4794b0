//! The parsers of web frameworks' hashes, and of their packed settings.

use yescrypt_hashes::label::Labelled;
use yescrypt_hashes::web::{WebHash, WebSetting};

/// Each hash of the test vectors, and then its packed setting.
pub fn seeds() -> Vec<Vec<u8>> {
    let lines = include_str!("../../vectors/web.tsv").lines();
    let hashes = lines.map(|line| line.rsplit('\t').next().unwrap().as_bytes());
    let packed = |hash| WebHash::parse(&Labelled::split(hash)).unwrap().unwrap().setting.pack();
    hashes.flat_map(|hash| [hash.to_vec(), packed(hash).unwrap()]).collect()
}

/// A setting survives packing, has a cost that can be judged, and if it is cheap, can be computed.
pub fn web(data: &[u8]) -> bool {
    let parsed = WebHash::parse(&Labelled::split(data)).map(|old| old.map(|old| old.setting));
    let Some(Ok(setting)) = parsed.or_else(|| WebSetting::unpack(data)) else { return false };
    if let Ok(packed) = setting.pack() {
        assert!((30..=46).contains(&packed.len()));
        assert_eq!(WebSetting::unpack(&packed), Some(Ok(setting.clone())));
    }
    let is_affordable = setting.check_cost().is_ok();
    assert!(!is_affordable || setting.memory() <= 512 << 20);
    if ["md5", "sha1", "sha256", "sha384", "sha512"].contains(&setting.name()) {
        assert!(setting.outer_password(data).unwrap().starts_with(b"\0\n"));
    }
    true
}
