//! The one converter: it takes a field of any table or account file to the command's goal.

use std::time::Instant;

use indicatif::ProgressBar;
use yescrypt_core::policy::Policy;
use yescrypt_core::{Bytes, Result};

use super::field::{Content, Field};
use super::outcome::{Decision, Outcome, Work};
use super::protect::Protection;
use super::rekey::Rekeying;
use super::undo::{Originals, no_original};
use super::work;

pub enum Goal {
    Protect(Protection),
    Rekey(Rekeying),
    Undo(Originals),
}

pub struct Converter {
    pub policy: Policy,
    pub goal: Goal,
}

impl Converter {
    /// Decides, without hashing, what becomes of a field of the record `id`.
    pub fn decide(&self, id: &[u8], field: &Field<'_>) -> Decision {
        if matches!(field.content, Content::NoPassword) {
            return Decision::Made(Outcome::NoPassword);
        }
        let decision = match &self.goal {
            Goal::Protect(protection) => protection.decide(&self.policy, field),
            Goal::Rekey(rekeying) => rekeying.decide(&self.policy, field).map(Decision::Made),
            Goal::Undo(originals) => originals.decide(&self.policy, id, field),
        };
        decision.unwrap_or_else(|why| Decision::Made(Outcome::Left(why)))
    }

    /// The outcomes of the first of `works`: of all, or of as many as there is time for.
    pub fn perform(
        &self,
        works: &[Work],
        deadline: Option<Instant>,
        bar: &ProgressBar,
    ) -> Result<Vec<Outcome>> {
        if works.is_empty() {
            return Ok(Vec::new());
        }
        let scheme = match &self.goal {
            Goal::Protect(protection) => Some(&protection.scheme),
            _ => None,
        };
        let outcome = |new: Option<Bytes>| {
            new.map_or_else(|| Outcome::Left(no_original()), Outcome::Converted)
        };
        let fields = work::perform(&self.policy, scheme, works, deadline, bar)?;
        Ok(fields.into_iter().map(outcome).collect())
    }

    /// As [`Self::perform`] for a dry run, which makes no hash: a converted field is left empty.
    pub fn foresee(&self, works: &[Work], bar: &ProgressBar) -> Result<Vec<Outcome>> {
        match self.goal {
            Goal::Protect(_) => {
                Ok(works.iter().map(|_| Outcome::Converted(Bytes::default())).collect())
            }
            _ => self.perform(works, None, bar),
        }
    }
}
