//! /etc/security/yescrypt.conf, and its drop-ins.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use yescrypt_protocol::Escaped;
use yescrypt_rom::Kernel;

use crate::secrets::Name;
use crate::size::{Size, scaled};
use crate::{Fault, Result, fault, fields, files};

pub const PATH: &str = "/etc/security/yescrypt.conf";
pub const DROP_INS: &str = "/etc/security/yescrypt.conf.d";
/// `yescryptctl disable` makes this file, under the account lock, and `enable` removes it.
pub const DISABLED: &str = "/var/lib/yescrypt/disabled";
pub const MAX_BYTES: u64 = 64 << 10;
/// The least RAM of a new hash.
pub const MIN_MEMORY: Size = Size(64 << 10);
pub const MAX_REFUSAL_TIME: Duration = Duration::from_secs(10);

/// When a login replaces a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rehash {
    No,
    /// When that moves it towards the policy and weakens nothing.
    Yes,
    /// Whenever it differs from the policy.
    Exact,
}

/// The settings. yescrypt.conf(5) explains each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub rom: Option<Name>,
    pub key: Option<Name>,
    pub memory: Option<Size>,
    pub time: u32,
    pub portable_users: Vec<String>,
    pub rehash: Rehash,
    pub verify_groups: Vec<String>,
    pub max_memory: Size,
    pub service_memory: Size,
    pub refusal_time: Duration,
    pub group_refusal_times: BTreeMap<String, Duration>,
    pub kernel: Option<String>,
    pub rescue_without_password: bool,
    /// For each key that is set, the file that set it last.
    pub sources: BTreeMap<String, PathBuf>,
    /// Whether [`DISABLED`] exists. A login that began earlier may still hold our module.
    pub disabled: bool,
    /// Lines that were not understood. While there are any, no new hash is made.
    pub faults: Vec<Fault>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            rom: None,
            key: None,
            memory: None,
            time: 0,
            portable_users: vec!["root".into()],
            rehash: Rehash::No,
            verify_groups: vec!["shadow".into()],
            max_memory: Size(1 << 30),
            service_memory: Size(512 << 20),
            refusal_time: Duration::from_millis(250),
            group_refusal_times: BTreeMap::new(),
            rescue_without_password: false,
            sources: BTreeMap::new(),
            kernel: None,
            disabled: false,
            faults: Vec::new(),
        }
    }
}

impl Config {
    /// Reads the files. This cannot fail, because logins must go on: see `faults`.
    pub fn read() -> Self {
        let mut config = Self { disabled: Path::new(DISABLED).exists(), ..Self::default() };
        let drop_ins = drop_ins().map_err(|fault| config.faults.push(fault));
        let mut groups_in_doubt = drop_ins.is_err();
        for path in [PathBuf::from(PATH)].into_iter().chain(drop_ins.unwrap_or_default()) {
            match files::read_trusted(&path, MAX_BYTES) {
                Ok(bytes) => groups_in_doubt |= config.apply(&path, &bytes.unwrap_or_default()),
                Err(fault) => {
                    config.faults.push(fault);
                    groups_in_doubt = true;
                }
            }
        }
        // What could not be read may have been meant to take the right away from group shadow.
        if groups_in_doubt {
            config.verify_groups.clear();
        }
        config
    }

    /// Takes in one file, whose last line for a key wins. Says whether a bad line is about groups.
    pub(crate) fn apply(&mut self, path: &Path, bytes: &[u8]) -> bool {
        let mut about_groups = false;
        for fields::Line { number, key, value } in fields::lines(&fields::text(bytes)) {
            let value = value.ok_or(fault!(Invalid, "write it as `key = value`"));
            match value.and_then(|value| self.set(&key, value)) {
                Ok(()) => _ = self.sources.insert(key, path.into()),
                Err(why) => {
                    about_groups |= key.contains("verif") || key.ends_with("_groups");
                    let (path, key) =
                        (Escaped(path.as_os_str().as_bytes()), Escaped(key.as_bytes()));
                    self.faults.push(why.within(format_args!("{path} line {number}: {key}")));
                }
            }
        }
        about_groups
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let none = value.is_empty() || value.eq_ignore_ascii_case("none");
        let name = || (!none).then(|| value.parse::<Name>()).transpose();
        let list = || if none { Ok(Vec::new()) } else { names(value) };
        match key {
            "rom" => self.rom = name()?,
            "key" => self.key = name()?,
            "memory" => self.memory = Some(size(value, MIN_MEMORY)?),
            "time" => self.time = value.parse().or(Err(fault!(Invalid, "not a whole number")))?,
            "portable_users" => self.portable_users = list()?,
            "verify_groups" => self.verify_groups = list()?,
            "max_memory" => self.max_memory = size(value, Size(1 << 20))?,
            "service_memory" => self.service_memory = size(value, Size(1 << 20))?,
            "kernel" => self.kernel = Some(value.to_ascii_lowercase()).filter(|_| !none),
            "refusal_time" => self.refusal_time = parse_duration(value, MAX_REFUSAL_TIME)?,
            "group_refusal_time" if none => self.group_refusal_times.clear(),
            "group_refusal_time" => self.group_refusal_times = group_times(value)?,
            "rescue_without_password" => self.rescue_without_password = switch(value)?,
            "rehash" => {
                self.rehash = match switch(value) {
                    Ok(false) => Rehash::No,
                    Ok(true) => Rehash::Yes,
                    Err(_) if value.eq_ignore_ascii_case("exact") => Rehash::Exact,
                    Err(_) => return Err(fault!(Invalid, "it must be no, yes or exact")),
                }
            }
            _ => return Err(fault!(Invalid, "no such setting").cure("see yescrypt.conf(5)")),
        }
        Ok(())
    }

    /// Fails if any line was not understood.
    pub fn check(&self) -> Result<()> {
        self.faults.first().map_or(Ok(()), |fault| Err(fault.clone()))
    }

    /// The loop to hash with. A file may be shared with other processors, so any name is allowed.
    pub fn kernel(&self) -> Kernel {
        self.kernel.as_deref().and_then(Kernel::named).unwrap_or_else(Kernel::best)
    }

    /// Whether `user` must keep a hash that plain `crypt()` can check.
    pub fn is_portable(&self, user: &[u8]) -> bool {
        self.portable_users.iter().any(|name| name.as_bytes() == user)
    }
}

/// The `*.conf` files in [`DROP_INS`], in order.
fn drop_ins() -> Result<Vec<PathBuf>> {
    let folder = Path::new(DROP_INS);
    let failed = |error: std::io::Error| files::io_fault("read", folder, &error);
    match folder.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound && !folder.is_symlink() => {
            return Ok(Vec::new());
        }
        metadata => files::check_owner(folder, &metadata.map_err(failed)?)?,
    }
    let mut paths = Vec::new();
    for entry in folder.read_dir().map_err(failed)? {
        let name = entry.map_err(failed)?.file_name();
        if name.as_bytes().ends_with(b".conf") && !name.as_bytes().starts_with(b".") {
            paths.push(folder.join(name));
        }
    }
    paths.sort_unstable();
    Ok(paths)
}

fn switch(value: &str) -> Result<bool> {
    match value.to_ascii_lowercase().as_str() {
        "no" | "false" | "off" => Ok(false),
        "yes" | "true" | "on" => Ok(true),
        _ => Err(fault!(Invalid, "it must be yes or no")),
    }
}

fn size(value: &str, least: Size) -> Result<Size> {
    let size = value.parse()?;
    if size < least {
        return Err(fault!(Invalid, "{size} is less than {least}").cure("is the unit missing?"));
    }
    Ok(size)
}

/// Reads a time such as `250ms` or `0.5 s`.
pub fn parse_duration(value: &str, limit: Duration) -> Result<Duration> {
    let value = value.trim().to_ascii_lowercase();
    let nanoseconds = match (value.strip_suffix("ms"), value.strip_suffix('s')) {
        (Some(number), _) => scaled(number, 1_000_000),
        (None, Some(number)) => scaled(number, 1_000_000_000),
        (None, None) if value == "0" => Some(0),
        (None, None) => return Err(fault!(Invalid, "it has no unit").cure("write it like 250ms")),
    };
    let time = nanoseconds.map(Duration::from_nanos).filter(|time| *time <= limit);
    time.ok_or(fault!(Invalid, "it must be a time such as 250ms, up to {}s", limit.as_secs()))
}

fn group_times(value: &str) -> Result<BTreeMap<String, Duration>> {
    let mut times = BTreeMap::new();
    for item in value.split(',') {
        let Some((group, text)) = item.trim().split_once(char::is_whitespace) else {
            return Err(fault!(Invalid, "write it like `shop 800ms, blog 1s`"));
        };
        times.insert(fields::unquote(group).into(), parse_duration(text, MAX_REFUSAL_TIME)?);
    }
    Ok(times)
}

fn names(value: &str) -> Result<Vec<String>> {
    let words = value.split(|c: char| c == ',' || c.is_whitespace()).map(fields::unquote);
    let names: Vec<String> = words.filter(|word| !word.is_empty()).map(String::from).collect();
    let is_accent = |c: char| ('\u{300}'..='\u{36f}').contains(&c);
    let fits = |c: char| c.is_alphanumeric() || is_accent(c) || "._-@$\\+".contains(c);
    match names.iter().find(|name| !name.chars().all(fits)) {
        Some(bad) => Err(fault!(Invalid, "{} is not a name", Escaped(bad.as_bytes()))),
        None => Ok(names),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_exactly_and_within_its_limit() {
        let read = |text| parse_duration(text, MAX_REFUSAL_TIME).ok().map(|it| it.as_micros());
        let good = ["0", "250ms", " 0.1 MS ", ".5s", "2. s", "10.000000000s"];
        assert_eq!(good.map(read), [0, 250_000, 100, 500_000, 2_000_000, 10_000_000].map(Some));
        for bad in ["", "s", "250", "-1s", "1.2.3s", "10.001s", "nans", "99999999999999999999s"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
