//! Showing a user's bytes safely.

use std::fmt::{self, Write};

/// Shows bytes as one word, so that they can forge no line, field or terminal command.
pub struct Escaped<'a>(pub &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::new();
        let escape = |bytes: &[u8], shown: &mut String| {
            bytes.iter().try_for_each(|byte| write!(shown, "\\x{byte:02x}"))
        };
        let (kept, cut) = self.0.split_at(self.0.len().min(256));
        for chunk in kept.utf8_chunks() {
            for c in chunk.valid().chars() {
                if c.is_alphanumeric() || c.is_ascii_graphic() && c != '\\' {
                    shown.push(c);
                } else {
                    escape(c.encode_utf8(&mut [0; 4]).as_bytes(), &mut shown)?;
                }
            }
            escape(chunk.invalid(), &mut shown)?;
        }
        f.pad(&(shown + if cut.is_empty() { "" } else { "..." }))
    }
}
