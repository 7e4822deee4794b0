//! The old methods, and what each may cost.

use yescrypt_core::size::Size;
use yescrypt_core::{Result, fault};

// At any of these limits a check takes a few seconds. Each is well above every program's default.
const MAX_PBKDF2_ROUNDS: u32 = 5_000_000;
const MAX_BCRYPT_COST: u32 = 15;
const MAX_PHPASS_COST: u32 = 18;
const MAX_MEMORY: u64 = 256 << 20;
/// The memory times the number of passes over it.
const MAX_MIXED: u64 = 1 << 30;

/// A hash function. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Function {
    Md5 = 0,
    Sha1 = 1,
    Sha256 = 2,
    Sha384 = 3,
    Sha512 = 4,
}

impl Function {
    pub const ALL: [Self; 5] = [Self::Md5, Self::Sha1, Self::Sha256, Self::Sha384, Self::Sha512];

    /// The bytes in a digest.
    pub fn length(self) -> usize {
        [16, 20, 32, 48, 64][self as usize]
    }

    /// The function that a program calls `name`, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let names = ["md5", "sha1", "sha256", "sha384", "sha512"];
        Some(Self::ALL[names.iter().position(|known| known.eq_ignore_ascii_case(name))?])
    }
}

/// What bcrypt is given in place of the password. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BcryptInput {
    Password = 0,
    /// Django's `bcrypt_sha256`.
    Sha256Hex = 1,
    WordPress = 2,
}

impl BcryptInput {
    pub const ALL: [Self; 3] = [Self::Password, Self::Sha256Hex, Self::WordPress];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Argon2 {
    /// Argon2id, and otherwise Argon2i.
    pub is_hybrid: bool,
    pub version: u32,
    pub kib: u32,
    pub passes: u32,
    pub lanes: u32,
    pub length: u32,
}

/// A method with its cost. A `cost` is the logarithm of the rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Pbkdf2 { function: Function, rounds: u32 },
    Scrypt { cost: u32, r: u32, p: u32 },
    Argon2(Argon2),
    Bcrypt { input: BcryptInput, variant: u8, cost: u32 },
    Phpass { cost: u32 },
    Drupal { cost: u32 },
    Apr1,
    Md5Crypt,
    PasswordThenSalt(Function),
    SaltThenPassword(Function),
}

/// All of an old hash but its digest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebSetting {
    pub(super) method: Method,
    pub(super) salt: Vec<u8>,
}

impl WebSetting {
    /// `None` if the method's own rules forbid these numbers or this salt.
    pub(super) fn new(method: Method, salt: &[u8]) -> Option<Self> {
        let is_possible = match method {
            Method::Pbkdf2 { rounds, .. } => rounds > 0,
            Method::Scrypt { cost, r, p } => {
                (2..32).contains(&cost) && (1..1 << 15).contains(&r) && (1..1 << 15).contains(&p)
            }
            Method::Argon2(argon2) => {
                matches!(argon2.version, 16 | 19)
                    && (1..=255).contains(&argon2.lanes)
                    && argon2.kib >= 8 * argon2.lanes
                    && argon2.passes > 0
                    && (4..=1024).contains(&argon2.length)
                    && salt.len() >= 8
            }
            Method::Bcrypt { variant, cost, .. } => {
                b"abxy".contains(&variant)
                    && (4..32).contains(&cost)
                    && salt.len() == 22
                    && is_encoded(salt)
            }
            Method::Phpass { cost } | Method::Drupal { cost } => {
                (7..=30).contains(&cost) && salt.len() == 8
            }
            Method::Apr1 | Method::Md5Crypt => salt.len() <= 8,
            Method::PasswordThenSalt(_) | Method::SaltThenPassword(_) => true,
        };
        is_possible.then(|| Self { method, salt: salt.to_vec() })
    }

    /// The method's name, for reports.
    pub fn name(&self) -> &'static str {
        match self.method {
            Method::Pbkdf2 { function, .. } => {
                ["pbkdf2-md5", "pbkdf2-sha1", "pbkdf2-sha256", "pbkdf2-sha384", "pbkdf2-sha512"]
                    [function as usize]
            }
            Method::Scrypt { .. } => "scrypt",
            Method::Argon2(Argon2 { is_hybrid: true, .. }) => "argon2id",
            Method::Argon2(_) => "argon2i",
            Method::Bcrypt { input: BcryptInput::Password, .. } => "bcrypt",
            Method::Bcrypt { input: BcryptInput::Sha256Hex, .. } => "bcrypt-sha256",
            Method::Bcrypt { input: BcryptInput::WordPress, .. } => "wordpress-bcrypt",
            Method::Phpass { .. } => "phpass",
            Method::Drupal { .. } => "drupal7",
            Method::Apr1 => "apr1",
            Method::Md5Crypt => "md5crypt",
            Method::PasswordThenSalt(function) | Method::SaltThenPassword(function) => {
                ["md5", "sha1", "sha256", "sha384", "sha512"][function as usize]
            }
        }
    }

    /// Whether the salt is too long to be guessed along with the password.
    pub fn is_salted(&self) -> bool {
        self.salt.len() >= 4
    }

    /// Whether each round reads the whole password.
    pub fn slows_with_length(&self) -> bool {
        use Method::{Apr1, Drupal, Md5Crypt, Phpass};
        matches!(self.method, Phpass { .. } | Drupal { .. } | Apr1 | Md5Crypt)
    }

    /// The bytes of RAM that computing it takes.
    pub fn memory(&self) -> u64 {
        match self.method {
            Method::Scrypt { cost, r, p } => 128 * u64::from(r) * ((1 << cost) + u64::from(p)),
            Method::Argon2(argon2) => u64::from(argon2.kib) << 10,
            _ => 0,
        }
    }

    /// Refuses a cost that would keep `yescryptd` from other work.
    pub fn check_cost(&self) -> Result<()> {
        let name = self.name();
        let refuse = |what: &str, has: &dyn ToString, most: &dyn ToString| {
            let (has, most) = (has.to_string(), most.to_string());
            let cause = format!("the old {name} hash is too costly");
            let fault = fault!(Invalid, "{cause}: its {what} is {has}, and the limit is {most}");
            Err(fault.cure("set a new password"))
        };
        let (memory, passes) = match self.method {
            Method::Pbkdf2 { rounds, .. } if rounds > MAX_PBKDF2_ROUNDS => {
                return refuse("number of rounds", &rounds, &MAX_PBKDF2_ROUNDS);
            }
            Method::Bcrypt { cost, .. } if cost > MAX_BCRYPT_COST => {
                return refuse("cost", &cost, &MAX_BCRYPT_COST);
            }
            Method::Phpass { cost } | Method::Drupal { cost } if cost > MAX_PHPASS_COST => {
                return refuse("cost", &cost, &MAX_PHPASS_COST);
            }
            // scrypt's lanes take little memory, but much time if they outnumber its blocks.
            Method::Scrypt { cost, r, p } => ((128 * u64::from(r)) << cost.max(6), p),
            Method::Argon2(argon2) => (self.memory(), argon2.passes),
            _ => return Ok(()),
        };
        if memory > MAX_MEMORY {
            return refuse("memory", &Size(memory), &Size(MAX_MEMORY));
        }
        let mixed = memory * u64::from(passes);
        if mixed > MAX_MIXED {
            return refuse("memory times its passes", &Size(mixed), &Size(MAX_MIXED));
        }
        Ok(())
    }

    /// Whether the method ignores part of `password`, which may then hide a typing error.
    pub fn may_cut_short(&self, password: &[u8]) -> bool {
        let Method::Bcrypt { input: BcryptInput::Password, variant, .. } = self.method else {
            return false;
        };
        yescrypt_core::policy::may_cut_short(&[b'$', b'2', variant], password)
    }
}

/// The characters of `crypt()`'s hashes, in the order of their values.
pub(super) const ALPHABET: &[u8; 64] =
    b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub(super) fn value_of(character: u8) -> Option<u32> {
    ALPHABET.iter().position(|&known| known == character).map(|value| value as u32)
}

pub(super) fn is_encoded(text: &[u8]) -> bool {
    text.iter().all(|&character| value_of(character).is_some())
}
