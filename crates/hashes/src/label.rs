//! The one rule for what may stand in front of a hash: a lock, a label, and another lock.
//!
//! A label is a `{SCHEME}`, as OpenLDAP and Dovecot write it, or the `yescrypt` that Django needs.

/// The label that makes a server hand a value to `crypt()`.
pub const CRYPT: &[u8] = b"{CRYPT}";
/// The label of our hashes in Django's table.
pub const DJANGO: &[u8] = b"yescrypt";

/// A password field, taken apart. Its four parts give the field again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Labelled<'a> {
    /// The lock in front of the label, or in front of a hash that has no label.
    pub outer_lock: &'a [u8],
    /// The label, or nothing.
    pub label: &'a [u8],
    /// The lock between the label and the hash.
    pub inner_lock: &'a [u8],
    /// The rest, which need not be a hash.
    pub hash: &'a [u8],
}

impl<'a> Labelled<'a> {
    /// Takes a field apart.
    pub fn split(field: &'a [u8]) -> Self {
        let (outer_lock, rest) = field.split_at(lock_length(field));
        let (label, rest) = rest.split_at(label_length(rest));
        let (inner_lock, hash) = rest.split_at(lock_length(rest));
        Self { outer_lock, label, inner_lock, hash }
    }

    /// Whether no password may match the field.
    pub fn is_locked(&self) -> bool {
        !self.outer_lock.is_empty() || !self.inner_lock.is_empty()
    }

    /// Whether the label is one of `names`, in any letter case.
    pub fn is_one_of(&self, names: &[&str]) -> bool {
        names.iter().any(|name| name.as_bytes().eq_ignore_ascii_case(self.label))
    }

    /// Whether the label says that a hash of `crypt()` follows.
    pub fn names_crypt(&self) -> bool {
        self.label == DJANGO || self.label.to_ascii_uppercase().ends_with(b"CRYPT}")
    }
}

/// A hash without a label that names `crypt()`. A locked field stays as it is, and never matches.
pub fn without_label(field: &str) -> &str {
    let parts = Labelled::split(field.as_bytes());
    if parts.outer_lock.is_empty() && parts.names_crypt() {
        return &field[parts.label.len()..];
    }
    field
}

/// A lock is any run of `!`, `*` and words such as `*LK*`.
fn lock_length(text: &[u8]) -> usize {
    let mut length = 0;
    while let Some(&mark @ (b'!' | b'*')) = text.get(length) {
        length += 1;
        let word = text[length..].iter().take_while(|c| c.is_ascii_uppercase()).count();
        if mark == b'*' && text.get(length + word) == Some(&b'*') {
            length += word;
        }
    }
    length
}

fn label_length(text: &[u8]) -> usize {
    if text.strip_prefix(DJANGO).is_some_and(|rest| rest.starts_with(b"$y$")) {
        return DJANGO.len();
    }
    let [b'{', rest @ ..] = text else { return 0 };
    let in_name = |c: &&u8| c.is_ascii_alphanumeric() || b"-_.".contains(c);
    let name = rest.iter().take(32).take_while(in_name).count();
    if name > 0 && rest.get(name) == Some(&b'}') { name + 2 } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_falls_into_locks_a_label_and_the_rest() {
        for parts in [
            ["", "", "", "$6$a$b"],
            ["!!", "", "", "$6$a$b"],
            ["*LK*", "", "", "abJnggxhB/yWI"],
            ["*", "", "", "ABJnggxhB/yWI"],
            ["!", "{SHA512-CRYPT}", "*", "$6$a$b"],
            ["", "{SSHA}", "!", "c2FsdA=="],
            ["!", "yescrypt", "", "$y$j9T$a$b"],
            ["", "", "", "crypt$$y$j9T$a$b"],
            ["", "", "", "{\"a\":1}"],
        ] {
            let field = parts.concat();
            let split = Labelled::split(field.as_bytes());
            let found = [split.outer_lock, split.label, split.inner_lock, split.hash];
            assert_eq!(found, parts.map(str::as_bytes), "{field}");
        }
    }

    #[test]
    fn only_a_label_for_crypt_comes_off_and_never_a_lock() {
        for label in ["{CRYPT}", "{crypt}", "{SHA512-CRYPT}", "yescrypt"] {
            assert_eq!(without_label(&format!("{label}$y$a")), "$y$a");
        }
        assert_eq!(without_label("{CRYPT}!$y$a"), "!$y$a");
        for kept in ["!{CRYPT}$y$a", "!yescrypt$y$a", "{PLAIN}$y$a"] {
            assert_eq!(without_label(kept), kept);
        }
    }
}
