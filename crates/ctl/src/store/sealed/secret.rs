//! Taking the secret line out of a file, and naming it.

use std::collections::BTreeMap;

use yescrypt_core::fields;
use yescrypt_rom::{sha256, to_hex, wipe_stack};
use zeroize::Zeroizing;

pub type Text = Zeroizing<String>;
/// Secret lines, each under its slot.
pub type Lines = BTreeMap<String, Text>;

fn is_secret(line: &fields::Line<'_>) -> bool {
    line.key == "key" || line.key == "seed"
}

/// The `key` and `seed` lines of any text. A slot follows from its line, so none can be mixed up.
pub fn lines(text: &str) -> Lines {
    let mut lines = Lines::new();
    for line in fields::lines(text).filter(is_secret) {
        let mut whole = Text::from([&line.key, " = ", line.value.unwrap_or(""), "\n"].concat());
        whole.make_ascii_lowercase();
        let mut slot = line.key + "-";
        to_hex(&sha256(whole.as_bytes())[..12], &mut slot);
        lines.insert(slot, whole);
    }
    wipe_stack();
    lines
}

/// The fields of `text` with neither its secret nor where that is kept.
fn public(text: &str) -> String {
    let kept = fields::lines(text).filter(|line| !is_secret(line) && line.key != "sealed");
    // A damaged line may be part of a secret, so it goes too.
    kept.filter_map(|line| Some(format!("{} = {}\n", line.key, line.value?))).collect()
}

/// The text with its secret line replaced by that line's slot.
pub fn sealed_form(text: &str) -> String {
    lines(text).keys().fold(public(text), |all, slot| all + "sealed = " + slot + "\n")
}

/// A sealed file's text with its secret line back.
pub fn plain_form(text: &str, line: &str) -> Text {
    [&public(text), line].concat().into()
}

pub fn joined(lines: &Lines) -> Text {
    lines.values().map(|line| line.as_str()).collect::<Vec<_>>().concat().into()
}
