//! Sizes as people write them.

use std::fmt;
use std::str::FromStr;

use crate::{Fault, fault};

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

/// A number of bytes. `4G`, `4 GiB`, `4Gi` and `4gb` are all the same, and `1.5G` is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// A decimal number, such as `1.5`, times `unit`.
pub fn scaled(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
    let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len() as u32)?;
    (u128::from(digits) * u128::from(unit) / divisor).try_into().ok()
}

impl FromStr for Size {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self, Fault> {
        let parse = || {
            let text = text.trim().to_ascii_uppercase();
            let number = text.trim_end_matches(char::is_alphabetic);
            let unit = &text[number.len()..];
            let unit = unit.strip_suffix('B').unwrap_or(unit);
            let unit = unit.strip_suffix('I').unwrap_or(unit);
            scaled(number, 1 << (10 * UNITS.iter().position(|&known| known == unit)?))
        };
        parse().map(Self).ok_or(fault!(Invalid, "not a size").cure("write it like 16M or 4G"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = (self.0.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
        let hundredths = ((u128::from(self.0) * 200) >> (10 * unit)).div_ceil(2);
        let number = format!("{}.{:02}", hundredths / 100, hundredths % 100);
        let number = number.trim_end_matches('0').trim_end_matches('.');
        match UNITS[unit] {
            "" => f.pad(&format!("{number} bytes")),
            unit => f.pad(&format!("{number} {unit}iB")),
        }
    }
}
