//! Local groups, which can be looked up without waiting for a directory.

use super::shadow;

pub const GROUP: &str = "/etc/group";

/// A group's gid, from the text of [`GROUP`].
pub fn gid(text: &[u8], name: &str) -> Option<u32> {
    shadow::number(shadow::records(text, Some(name.as_bytes())).next()?.get(2)?)
}
