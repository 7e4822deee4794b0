//! Reading the values of arguments. Each error is shown by clap, after the argument's name.

use std::time::Duration;

use yescrypt_core::Fault;
use yescrypt_core::policy::config::parse_duration;
use yescrypt_core::secrets::Name;
use yescrypt_core::secrets::records::{parse_group, parse_shm_key};
use yescrypt_core::size::Size;

pub fn parsed<T: std::str::FromStr<Err = Fault>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|why: Fault| why.to_string())
}

/// Text that is safe as a value in a file of fields.
pub fn one_word(text: &str) -> Result<String, String> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "/:=,+._-".contains(c);
    if text.chars().all(fits) { Ok(text.into()) } else { Err("it has a stray character".into()) }
}

pub fn group(text: &str) -> Result<String, String> {
    parse_group(text).map_err(|why| why.to_string())
}

pub fn key_to_apply(text: &str) -> Result<Name, String> {
    if text.eq_ignore_ascii_case("none") {
        return Err("Did you mean `--none`?".into());
    }
    parsed(text)
}

pub fn shm_key(text: &str) -> Result<u32, String> {
    parse_shm_key(text).map_err(|why| why.to_string())
}

pub fn size_or_none(text: &str) -> Result<Size, String> {
    parsed(if text.trim().eq_ignore_ascii_case("none") { "0" } else { text })
}

pub fn positive(text: &str) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number| (1e-9..=1e9).contains(number));
    number.ok_or("it must be a number above 0".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let time = parse_duration(text, Duration::from_secs(20)).map_err(|why| why.to_string())?;
    if time.is_zero() { Err("it must be above 0".into()) } else { Ok(time) }
}
