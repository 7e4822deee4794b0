//! Setting a ROM or key aside, and destroying it.

use std::path::PathBuf;

use yescrypt_core::secrets::{FileKind, Name};
use yescrypt_core::{Result, fault};

use super::sealing::seal;
use crate::accounts::description::Description;
use crate::accounts::survey::{self, Account};
use crate::store::exported;
use crate::store::removed::{self, Files, NEEDED};
use crate::store::sealed::method::Method;
use crate::store::writer::SecretsWriter;
use crate::ui::{Steps, note, say};

/// A request to remove something, whose users have been heard.
pub struct Removal<'a> {
    /// `ROM` or `key`.
    pub what: &'a str,
    pub kinds: &'a [FileKind],
    pub name: &'a Name,
    pub purge: bool,
    /// Which of several under that name.
    pub id: Option<&'a str>,
}

impl Removal<'_> {
    fn main_kind(&self) -> FileKind {
        self.kinds[self.kinds.len() - 1]
    }

    /// Whether it is about the one in use, and not one that was set aside.
    pub fn is_live(&self) -> bool {
        let live = Files::live(self.name);
        !live.existing(self.kinds).is_empty()
            && (self.id.is_none() || live.id(self.main_kind()).as_deref() == self.id)
    }

    pub fn exists(&self) -> bool {
        self.is_live() || self.purge && removed::find(self.kinds, self.name, self.id).is_ok()
    }

    pub fn run(&self, writer: &SecretsWriter, accounts: &[Account], steps: Steps) -> Result<()> {
        let Self { what, kinds, name, .. } = *self;
        let command = format!("yescryptctl {}", what.to_lowercase());
        if !self.exists() {
            let fault = fault!(Absent, "there is no {what} named {name}");
            return Err(fault.cure(format_args!("see `{command} list`")));
        }
        if !self.purge {
            if Method::read()? == Some(Method::External)
                && !Files::live(name).id(self.main_kind()).is_none_or(|id| exported::has(&id))
            {
                steps.refuse(format_args!(
                    "{what} {name} is in no export, so the next boot \
                    would lose it; export it first, or use --purge"
                ))?;
            }
            let step =
                format!("set {what} {name} aside; `{command} restore {name}` brings it back");
            return steps.run(step, || writer.set_aside(kinds, name));
        }
        // What is damaged or set aside cannot be matched with the hashes that need it.
        if let Some(users) = survey::named(accounts, Description::is_stranded) {
            steps.refuse(format_args!(
                "these accounts lack a ROM or key, which may be this one: {users}"
            ))?;
        }
        let (target, which) = match self.is_live() {
            true => (Files::live(name), ""),
            false => (removed::find(kinds, name, self.id)?, "the set-aside "),
        };
        let doomed = self.with_copies(&target);
        steps.run(format_args!("destroy {which}{what} {name}"), || {
            writer.destroy(doomed.clone())?;
            seal::prune()
        })?;
        if Method::read()? == Some(Method::External) {
            note!(
                "Warning: the next `unlock` brings {what} {name} back, unless you give your \
                 secret manager a new export."
            );
        }
        for other in removed::all(kinds).iter().filter(|other| other.name == *name) {
            if let Some(id) = other.id(self.main_kind())
                && !doomed.contains(&other.with_suffix(self.main_kind().suffix()))
            {
                say!("Another {what} named {name}, with id {id}, is still set aside.");
            }
        }
        Ok(())
    }

    /// The files of `target`, after those of each copy that was set aside under any name.
    fn with_copies(&self, target: &Files) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for other in removed::all(self.kinds) {
            // A seed may serve ROMs of several sizes, so it speaks only where no recipe does.
            let kind =
                if other.id(self.main_kind()).is_some() { self.main_kind() } else { self.kinds[0] };
            if other.id(kind).is_some() && other.id(kind) == target.id(kind) {
                paths.extend(other.existing(self.kinds));
                paths.push(other.with_suffix(NEEDED));
            }
        }
        paths.extend(target.existing(self.kinds));
        paths
    }
}
