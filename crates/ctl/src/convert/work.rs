//! The part of a conversion that takes time: making new hashes, and matching old ones.

use std::time::Instant;

use indicatif::ProgressBar;
use yescrypt_core::policy::{Policy, Prepared, Scheme};
use yescrypt_core::secrets::pages::damage_fault;
use yescrypt_core::{Bytes, Result};
use yescrypt_rom::{Hash, Hasher, Job, Setting};

use super::outcome::{NewHash, Work};
use crate::rom::sums::Sums;
use crate::system::parallel;

/// Hashes for each call: two pairs share one wipe.
const GROUP: usize = 4;

/// Does the first of `works`: all of them, or as many as there is time for. Each gives its field's
/// new value, or `None` if no candidate matched. New hashes are of `scheme`.
pub fn perform(
    policy: &Policy,
    scheme: Option<&Scheme>,
    works: &[Work],
    deadline: Option<Instant>,
    bar: &ProgressBar,
) -> Result<Vec<Option<Bytes>>> {
    let new_hashes = works.iter().map(|work| match work {
        Work::Make(new) => Some(new),
        Work::Match { .. } => None,
    });
    if let Some((scheme, new_hashes)) = scheme.zip(new_hashes.collect::<Option<Vec<_>>>()) {
        let shared = policy.prepare_new(scheme)?;
        // A hash reads pages of about twice its work. For a few hashes it is quicker to check those
        // pages than the whole ROM.
        let pages = 2 * scheme.params.work() * works.len() as u64;
        if shared.rom.as_ref().is_none_or(|rom| pages >= rom.recipe.shape.bytes()) {
            return make_in_pairs(&shared, &new_hashes, deadline, bar);
        }
    }
    let each = |hasher: &mut Hasher, one: &[Work]| {
        bar.inc(1);
        vec![perform_one(policy, hasher, &one[0])]
    };
    parallel::until(deadline, works, 1, each).into_iter().collect()
}

fn perform_one(policy: &Policy, hasher: &mut Hasher, work: &Work) -> Result<Option<Bytes>> {
    let mut compute = |setting: &Setting, password: &[u8]| -> Result<Hash> {
        let prepared = policy.prepare(setting.clone(), &policy.scheme_of(setting)?)?;
        prepared.hash_outer(hasher, password)
    };
    match work {
        Work::Make(new) => Ok(Some(new.frame.around(&compute(&new.setting, &new.password)?))),
        Work::Match { hash, candidates } => {
            for candidate in candidates {
                if compute(hash.setting(), &candidate.password)?.matches(hash) {
                    return Ok(Some(candidate.field.clone()));
                }
            }
            Ok(None)
        }
    }
}

/// Makes many hashes, and then checks the whole ROM once.
fn make_in_pairs(
    shared: &Prepared,
    new_hashes: &[&NewHash],
    deadline: Option<Instant>,
    bar: &ProgressBar,
) -> Result<Vec<Option<Bytes>>> {
    let rom = shared.rom.as_ref().and_then(|rom| rom.attached.rom());
    let key = shared.key.as_deref();
    let make = |hasher: &mut Hasher, group: &[&NewHash]| -> Vec<Result<Option<Bytes>>> {
        let mut jobs = Vec::new();
        for new in group {
            jobs.push(Job { password: &new.password, setting: &new.setting, rom, key });
        }
        hasher.set_kernel(shared.kernel);
        let hashes = hasher.hash_many(&jobs).into_iter().zip(group);
        bar.inc(group.len() as u64);
        hashes.map(|(hash, new)| Ok(Some(new.frame.around(&hash?)))).collect()
    };
    let fields = parallel::until(deadline, new_hashes, GROUP, make).into_iter().collect();

    let Some(rom) = &shared.rom else { return fields };
    let bytes = rom.attached.bytes();
    // The second test fails if the ROM was repaired between the hashing and the first.
    if Sums::if_whole(&rom.recipe, bytes).is_none()
        || rom.sums.as_ref().is_some_and(|sums| !sums.are_whole(bytes, Some(0..1)))
    {
        return Err(damage_fault(&rom.recipe));
    }
    fields
}
