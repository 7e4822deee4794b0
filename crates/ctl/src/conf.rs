//! Reading and editing yescrypt.conf. An edit touches only the lines of its own keys.

use std::path::Path;

use yescrypt_core::accounts::lock::{AccountLock, LOCK_WAIT};
use yescrypt_core::policy::config::{Config, PATH};
use yescrypt_core::{Result, fault, fields, files};

use crate::pam::stacks::Stacks;
use crate::plan::Plan;
use crate::ui::output;

/// Keys of yescrypt.conf, each with its new value.
pub type Settings = Vec<(&'static str, String)>;

/// Reads the configuration, and refuses if a fault in it may hide which ROM and key it names.
pub fn read(plan: &mut Plan<'_>) -> Config {
    let config = Config::read();
    if let Err(why) = config.check() {
        plan.refuse(format_args!("cannot tell what new hashes use: {why}"));
    }
    config
}

/// Fails if a drop-in would override what we wrote into the main file.
pub fn check_settable(config: &Config, key: &str) -> Result<()> {
    let Some(file) = config.sources.get(key).filter(|file| *file != Path::new(PATH)) else {
        return Ok(());
    };
    let fault = fault!(Refused, "{} sets `{key}`, and would override {PATH}", output::path(file));
    Err(fault.cure("change it in that drop-in, and run this again"))
}

/// The cost that the password stack asks for, which counts where `memory` is not set.
pub fn rounds(stacks: &Stacks) -> Option<u8> {
    stacks.argument("password", "rounds=")?.parse().ok().filter(|cost| (1..=11).contains(cost))
}

/// `text` with each key set. A key's first line is rewritten and its others go; a new key is added.
fn with_settings(text: &[u8], settings: &[(&str, String)]) -> Vec<u8> {
    // Lines can be kept byte for byte only where they end in LF and ASCII is ASCII.
    let decoded = fields::text(text).replace("\r\n", "\n").replace('\r', "\n");
    let alien =
        text.contains(&0) || text.windows(2).any(|pair| pair[0] == b'\r' && pair[1] != b'\n');
    let text = if alien { decoded.as_bytes() } else { text };

    let mut lines: Vec<Vec<u8>> =
        text.split_inclusive(|&byte| byte == b'\n').map(Vec::from).collect();
    lines.iter_mut().filter(|line| !line.ends_with(b"\n")).for_each(|line| line.push(b'\n'));
    for (key, value) in settings {
        let sets_key =
            |line: &Vec<u8>| fields::lines(&fields::text(line)).any(|line| line.key == *key);
        let place = lines.iter().position(sets_key).unwrap_or(lines.len());
        let old = lines.get(place).map_or(&[][..], Vec::as_slice);
        let comment =
            old.iter().position(|&byte| byte == b'#').map(|at| [b" ", &old[at..]].concat());
        lines.retain(|line| !sets_key(line));
        lines.insert(
            place,
            [format!("{key} = {value}").into_bytes(), comment.unwrap_or(b"\n".into())].concat(),
        );
    }
    lines.concat()
}

pub fn set(settings: &[(&str, String)]) -> Result<()> {
    let text = files::read(PATH.as_ref())?.unwrap_or_default();
    files::replace(PATH.as_ref(), &with_settings(&text, settings), 0o644)
}

pub fn describe(settings: &Settings) -> String {
    let lines: Vec<_> = settings.iter().map(|(key, value)| format!("`{key} = {value}`")).collect();
    format!("set {} in {PATH}", lines.join(", "))
}

/// Plans to write the settings under the account lock. A password change that overlaps this then
/// sees the new policy, and starts again.
pub fn change(config: &Config, settings: Settings, plan: &mut Plan<'_>) -> Result<()> {
    settings.iter().try_for_each(|(key, _)| check_settable(config, key))?;
    if !settings.is_empty() {
        plan.step(describe(&settings), move |_| {
            let _lock = AccountLock::take(LOCK_WAIT)?;
            set(&settings)
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::with_settings;

    #[test]
    fn only_the_lines_of_the_key_change() {
        let before = b"# caf\xe9\r\n#key = a\r\nKEY = old # why\r\ntime = 1\r\nkey=older";
        let after = with_settings(before, &[("key", "new".into()), ("rom", "main".into())]);
        assert_eq!(after, b"# caf\xe9\r\n#key = a\r\nkey = new # why\r\ntime = 1\r\nrom = main\n");
    }
}
