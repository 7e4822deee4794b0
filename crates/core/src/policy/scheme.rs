//! What kind a new hash should be, and which ROM and key a stored one needs.

use yescrypt_rom::{Key, Params, Setting};

use super::config::Config;
use super::{CheckedRom, Prepared, check_cost};
use crate::secrets::{Lookup, Name, Recipe, Secrets};
use crate::size::Size;
use crate::{Result, fault, fields, files, log, sys};

const LOGIN_DEFS: &str = "/etc/login.defs";
const DEFAULT_COST: u32 = 5;

/// A kind of `$y$` hash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scheme {
    pub params: Params,
    pub rom: Option<Recipe>,
    pub key: Option<Name>,
}

impl Scheme {
    /// The scheme with this RAM and time, as nearly as the ROM's blocks allow.
    pub fn new(memory: u64, time: u32, rom: Option<Recipe>, key: Option<Name>) -> Result<Self> {
        let params = match &rom {
            Some(rom) => Params::for_rom(rom.shape, memory)?,
            None => Params::for_memory(memory)?,
        };
        Ok(Self { params: params.with_time(time)?, rom, key })
    }

    pub fn has_secrets_of(&self, other: &Self) -> bool {
        let digest = |scheme: &Self| scheme.rom.as_ref().map(|rom| rom.digest);
        digest(self) == digest(other) && self.key == other.key
    }
}

/// The configuration and the secrets, as they were when a request or a command began.
pub struct Policy {
    pub config: Config,
    pub secrets: Secrets,
}

/// A secret that a hash needs, or the fault of its absence.
fn needed<T>(lookup: Lookup<T>, what: &str, cure: &str) -> Result<T> {
    match lookup {
        Lookup::Present(secret) => Ok(secret),
        Lookup::Damaged(fault) | Lookup::Sealed(_, fault) => {
            Err(fault.within(format_args!("the hash needs {what}")))
        }
        Lookup::Absent => {
            Err(fault!(Absent, "the hash needs {what}, which this host lacks").cure(cure))
        }
    }
}

impl Policy {
    /// Reads the configuration, and lists the secrets.
    pub fn read() -> Self {
        Self { config: Config::read(), secrets: Secrets::read() }
    }

    /// The scheme for a new hash of `user`, or of anyone not portable. `cost` is `rounds=`.
    pub fn scheme_for(&self, user: Option<&[u8]>, cost: Option<u8>) -> Result<Scheme> {
        self.config.check()?;
        let scheme = self.scheme_of_good_lines(user, cost)?;
        if self.config.disabled && user.is_some() && (scheme.rom.is_some() || scheme.key.is_some())
        {
            let fault =
                fault!(Refused, "pam_unix is back, and could not check a ROM or keyed hash");
            return Err(fault.cure("try again, or run `yescryptctl enable`"));
        }
        Ok(scheme)
    }

    fn scheme_of_good_lines(&self, user: Option<&[u8]>, cost: Option<u8>) -> Result<Scheme> {
        let config = &self.config;
        let memory = match (config.memory, cost) {
            (Some(memory), _) => memory.0,
            (None, Some(cost)) => Params::for_cost(cost.into())?.memory(),
            (None, None) => Params::for_cost(login_defs_cost()?)?.memory(),
        };
        let scheme = if user.is_some_and(|user| config.is_portable(user)) {
            Scheme::new(memory, config.time, None, None)?
        } else {
            config.key.iter().try_for_each(|name| self.secrets.check_site_key(name))?;
            let rom = config.rom.as_ref().map(|name| self.secrets.recipe(name)).transpose()?;
            Scheme::new(memory, config.time, rom.cloned(), config.key.clone())?
        };
        // Such a hash could be stored but never checked.
        check_cost(&scheme.params, config.max_memory)?;
        Ok(scheme)
    }

    /// The scheme that a setting was made under.
    pub fn scheme_of(&self, setting: &Setting) -> Result<Scheme> {
        let cure = "run `yescryptctl import FILE`";
        let find = |id| needed(self.secrets.find_key(id), &format!("key {id}"), cure);
        let (name, key) = setting.key_id().map(find).transpose()?.unzip();
        let rom = self.rom_of(setting, key.map(AsRef::as_ref))?;
        Ok(Scheme { params: setting.params(), rom, key: name.cloned() })
    }

    /// The ROM that a setting needs. Under a key, only that key reveals it.
    pub fn rom_of(&self, setting: &Setting, key: Option<&Key>) -> Result<Option<Recipe>> {
        let Some(bytes) = setting.params().rom_bytes() else { return Ok(None) };
        let id = setting.rom_id(key);
        let what = id.map_or("a ROM".into(), |id| format!("ROM {id}"));
        let what = format!("{what} of {}", Size(bytes));
        let cure = "run `yescryptctl import FILE`, then `yescryptctl rom load`";
        Ok(Some(needed(self.secrets.find_rom(id, bytes), &what, cure)?.clone()))
    }

    /// Readies a hash under `scheme` with a new salt.
    pub fn prepare_new(&self, scheme: &Scheme) -> Result<Prepared> {
        let key = scheme.key.as_ref().map(|name| self.secrets.key(name)).transpose()?;
        let (id, key) = (scheme.rom.as_ref().map(|rom| rom.digest.id()), key.map(AsRef::as_ref));
        self.prepare(Setting::marked(scheme.params, &**sys::random()?, id, key)?, scheme)
    }

    /// Readies a hash under `setting`, with the ROM and key of `scheme`.
    pub fn prepare(&self, setting: Setting, scheme: &Scheme) -> Result<Prepared> {
        check_cost(&setting.params(), self.config.max_memory)?;
        let key = scheme.key.as_ref().map(|name| self.secrets.key(name)).transpose()?;
        let rom = match &scheme.rom {
            Some(rom) => Some(CheckedRom::new(rom, self.secrets.loaded(rom)?, setting.params())),
            None => None,
        };
        let prepared = Prepared { setting, rom, key: key.cloned(), kernel: self.config.kernel() };
        if let Some(inner) = prepared.wrapped().and_then(|wrapped| wrapped.params()) {
            check_cost(&inner, self.config.max_memory)?;
        }
        Ok(prepared)
    }

    /// Readies a hash that costs what the site's hashes cost, as nearly as faults allow.
    pub fn prepare_decoy(&self) -> Option<Prepared> {
        if let Ok(scheme) = self.scheme_of_good_lines(None, None)
            && let Ok(usual) = self.prepare_new(&scheme)
        {
            return Some(usual);
        }
        let params = Params::for_cost(DEFAULT_COST).ok()?;
        self.prepare_new(&Scheme { params, rom: None, key: None }).ok()
    }
}

fn login_defs_cost() -> Result<u32> {
    let bytes = files::read(LOGIN_DEFS.as_ref())?.unwrap_or_default();
    for line in String::from_utf8_lossy(&bytes).lines().rev() {
        let mut words = line.split([' ', '\t', '=']).filter(|word| !word.is_empty());
        let (Some(key), Some(value)) = (words.next(), words.next()) else { continue };
        if !key.eq_ignore_ascii_case("YESCRYPT_COST_FACTOR") {
            continue;
        }
        if let Ok(cost @ 1..=11) = fields::unquote(value).parse() {
            return Ok(cost);
        }
        log::error(format_args!("{LOGIN_DEFS}: {key} must be from 1 to 11; using {DEFAULT_COST}"));
        break;
    }
    Ok(DEFAULT_COST)
}
