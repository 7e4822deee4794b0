//! Taking in an export: for good with `import`, or into memory alone with `unlock`.

use std::path::Path;

use yescrypt_core::secrets::Secrets;
use yescrypt_core::secrets::sealed::from_memory;
use yescrypt_core::{Context, Result};

use super::args::Import;
use super::merge::{self, Age};
use crate::plan::Plan;
use crate::store::export::Export;
use crate::store::secret::{self, Secret, SecretFile, Slot};
use crate::store::tpm::Tpm;
use crate::store::vault::{self, Sealing};
use crate::store::{Store, exported};
use crate::system::process::need_root;
use crate::ui::input;

const MAX_EXPORT: usize = 16 << 20;
pub const LOAD_NEXT: &str = "Now run `yescryptctl rom load`, and then `yescryptctl status`.";

/// The export in a file, or on standard input. Read it before locking the store, because the
/// program that writes it may be `yescryptctl export` on this host.
pub fn read(file: Option<&Path>) -> Result<Export> {
    need_root()?;
    Export::decode(&input::read(file, MAX_EXPORT)?)
}

pub fn read_renamed(args: &Import) -> Result<Export> {
    let mut export = read(args.file.as_deref())?;
    let roms = export.roms.iter_mut().map(|rom| &mut rom.recipe.name);
    for name in roms.chain(export.keys.iter_mut().map(|entry| &mut entry.name)) {
        *name = format!("{}{name}", args.prefix).parse().context("bad --prefix")?;
    }
    Ok(export)
}

/// `import --check`: whether an export could stand in for all of this host's secrets.
pub fn check(export: &Export) -> Result<Plan<'static>> {
    let secrets = Secrets::read();
    secrets.unlisted.clone().map_or(Ok(()), Err)?;
    let missing = exported::missing_from(export, &secrets);
    let mut plan = Plan::new();
    if missing.is_empty() {
        plan.say("The export holds every ROM and key of this host.");
    } else {
        plan.say(format_args!("The export lacks {}. Make a new one.", missing.join(", ")));
        plan.answer_no();
    }
    plan.field("missing", missing);
    Ok(plan)
}

/// Those of an export's secrets that sealed files here stand for.
fn awaited(export: &Export, files: &[SecretFile]) -> Vec<Secret> {
    let (slots, mut secrets) = (secret::slots(files), export.secrets());
    secrets.retain(|secret| slots.contains(&secret.slot));
    secrets
}

/// Adds an export's secrets for good. Where the TPM no longer opens them, it seals them afresh.
pub fn import<'a>(store: &'a Store, export: &'a Export) -> Result<Plan<'a>> {
    let (mut plan, sealing, files) = (Plan::new(), Sealing::read()?, SecretFile::all()?);
    let awaited = awaited(export, &files);
    let mut needs_loading = !export.roms.is_empty();
    if let Sealing::Tpm(tpm) = &sealing {
        // The keys come first, so that logins work even if the TPM does not.
        vault::supply(awaited.iter().filter(|it| it.slot.is_key()).cloned().collect(), &mut plan);
        needs_loading |= reseal(tpm.clone(), awaited, &files, &mut plan);
    } else {
        vault::supply(awaited, &mut plan);
    }
    let additions = merge::plan(store, export.clone(), Age::Youngest, sealing.clone())?;
    let is_new = !additions.changes().is_empty();
    plan.join(additions);
    plan.join(store.note_export(export));
    if is_new {
        sealing.warn_if_unsaved("each new ROM or key", &mut plan);
    }
    if needs_loading {
        plan.advise(LOAD_NEXT);
    }
    Ok(plan)
}

/// Plans to seal afresh unless the TPM gives all that is `awaited`, and says whether it did.
fn reseal(tpm: Tpm, awaited: Vec<Secret>, files: &[SecretFile], plan: &mut Plan<'_>) -> bool {
    let opened = vault::unsealed(&tpm).ok();
    if opened.as_ref().is_some_and(|kept| awaited.iter().all(|it| kept.contains_key(&it.slot))) {
        return false;
    }
    // Memory may hold a key that is newer than the export.
    let lines = secret::slots(files).into_iter().flat_map(|slot| from_memory(slot.as_str()));
    let in_memory = lines.flat_map(|line| Secret::all_in(&line));
    let kept = opened.iter().flat_map(|kept| kept.values().cloned());
    let all = vault::bundle(kept.chain(awaited).chain(in_memory));
    plan.step(format!("seal {} secret(s) afresh with the TPM", all.len()), move |_| {
        vault::encrypt(&tpm, all).map_err(|why| match why.kind {
            yescrypt_core::FaultKind::Sealed => why,
            _ => why.cure(
                "if the TPM is gone for good, run `yescryptctl unlock FILE`, and then `unseal` or \
                 `seal --with external`",
            ),
        })
    });
    true
}

/// Takes an export's secrets into memory. Only their names, ids and recipes reach the disk.
pub fn into_memory(store: &Store, mut export: Export) -> Result<Plan<'_>> {
    let (mut plan, sealing, files) = (Plan::new(), Sealing::read()?, SecretFile::all()?);
    let mut awaited = awaited(&export, &files);
    if let Sealing::Tpm(tpm) = &sealing
        && let Ok(kept) = vault::unsealed(tpm)
    {
        awaited.retain(|secret| secret.slot.is_key() || !kept.contains_key(&secret.slot));
    }
    vault::supply(awaited, &mut plan);

    // The export that each boot gets may be older than a removal.
    let (all, live) = (secret::slots(&files), secret::slots(files.iter().filter(|it| it.is_live)));
    export.retain(|slot: &Slot| live.contains(slot) || !all.contains(slot));
    let note = store.note_export(&export);
    // A clash of names must not keep back the secrets that logins are waiting for.
    match merge::plan(store, export, Age::Youngest, Sealing::External) {
        Ok(additions) => {
            let has_sealed_files = !live.is_empty() || !additions.changes().is_empty();
            plan.join(additions);
            plan.join(note);
            // Otherwise the next new key would go to the disk in the clear.
            if sealing == Sealing::Plain && has_sealed_files {
                plan.step("keep new secrets off the disk too", |_| {
                    store.set_sealing(&Sealing::External)
                });
            }
        }
        Err(why) => plan.fail(why),
    }
    Ok(plan)
}
