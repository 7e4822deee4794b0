//! What becomes of a record, and the counts of that.

use std::fmt;
use std::ops::AddAssign;

use yescrypt_core::{Bytes, Fault};
use yescrypt_rom::{Hash, Setting};

use super::field::Frame;

/// Every record has exactly one of these.
pub enum Outcome {
    /// The field gets this value.
    Converted(Bytes),
    AlreadyRight,
    NoPassword,
    /// The field stays as it is, for this reason.
    Left(Fault),
}

/// An outcome, or the hashing that will give one.
pub enum Decision {
    Made(Outcome),
    Needs(Work),
}

impl Decision {
    pub fn may_convert(&self) -> bool {
        matches!(self, Self::Made(Outcome::Converted(_)) | Self::Needs(_))
    }
}

pub enum Work {
    Make(NewHash),
    /// Finds which of the candidates `hash` was made from.
    Match {
        hash: Hash,
        candidates: Vec<Candidate>,
    },
}

pub struct NewHash {
    pub password: Bytes,
    pub setting: Setting,
    pub frame: Frame,
}

pub struct Candidate {
    pub password: Bytes,
    /// What the field becomes if this is the one.
    pub field: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub converted: u64,
    pub already_right: u64,
    pub without_password: u64,
    pub left: u64,
}

impl Counts {
    pub fn add(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Converted(_) => self.converted += 1,
            Outcome::AlreadyRight => self.already_right += 1,
            Outcome::NoPassword => self.without_password += 1,
            Outcome::Left(_) => self.left += 1,
        }
    }

    /// The counts under their names in JSON.
    pub fn fields(&self) -> [(&'static str, u64); 5] {
        [
            ("records", self.converted + self.already_right + self.without_password + self.left),
            ("converted", self.converted),
            ("already_right", self.already_right),
            ("without_password", self.without_password),
            ("left", self.left),
        ]
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.converted += other.converted;
        self.already_right += other.already_right;
        self.without_password += other.without_password;
        self.left += other.left;
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { converted, already_right, without_password, left } = self;
        write!(
            f,
            "{converted} converted, {already_right} already right, {without_password} without a \
             password, {left} left"
        )
    }
}
