//! The accounts, local and in directories, and what their hashes are.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;
use yescrypt_core::Result;
use yescrypt_core::accounts::ageing::{self, Dates};
use yescrypt_core::accounts::lookup::is_shadowed;
use yescrypt_core::accounts::shadow::{self, PASSWD, SHADOW};
use yescrypt_core::secrets::Secrets;
use yescrypt_core::sys::nss;
use yescrypt_protocol::Ageing;

use super::description::{Description, Kinds};
use super::directory;
use crate::store::inventory::Inventory;
use crate::system::lines;
use crate::ui::output;

pub struct Account {
    pub name: Box<[u8]>,
    /// `None` for an account in a directory.
    pub uid: Option<u32>,
    pub hash: Arc<Description>,
    /// `None` if the C library cannot read its line in shadow, so that it cannot log in.
    pub ageing: Option<Ageing>,
}

/// Every account in passwd, in order.
pub fn survey(secrets: &Secrets) -> Result<Vec<Account>> {
    survey_of(secrets, |_| true)
}

/// The accounts in passwd whose names are `wanted`, in order.
pub fn survey_of(secrets: &Secrets, wanted: impl Fn(&[u8]) -> bool + Sync) -> Result<Vec<Account>> {
    // A key may have several names. With all of them open, the first is the one that is found.
    secrets.keys();
    let mut survey = Survey::default();
    lines::in_parts(PASSWD.as_ref(), |text| {
        let shares = lines::on_all_cores(text, |share| read_passwd(secrets, share, &wanted));
        shares.into_iter().flatten().for_each(|(account, source)| survey.add(account, source));
    })?;
    lines::in_parts(SHADOW.as_ref(), |text| {
        let shares = lines::on_all_cores(text, |share| survey.read_shadow(secrets, share));
        shares.into_iter().flatten().for_each(|entry| survey.complete(entry));
    })?;
    Ok(survey.finish())
}

/// Where an account's hash has come from so far.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Source {
    NowhereYet,
    /// Such a line can be repaired, as long as what its hash needs is still there.
    MalformedLine,
    WellFormedLine,
}

fn read_passwd(
    secrets: &Secrets,
    text: &[u8],
    wanted: &impl Fn(&[u8]) -> bool,
) -> Vec<(Account, Source)> {
    let (mut kinds, mut accounts) = (Kinds::default(), Vec::new());
    let usual = kinds.of(secrets, b"x");
    for line in shadow::passwd_lines(text, None).filter(|line| wanted(line.name)) {
        let shadowed = is_shadowed(line.name, line.hash);
        // System accounts often have no line in shadow, and need none.
        let needs_a_line = shadowed && (line.uid == 0 || (1000..65534).contains(&line.uid));
        let account = Account {
            name: line.name.into(),
            uid: Some(line.uid),
            hash: if line.hash == b"x" { usual.clone() } else { kinds.of(secrets, line.hash) },
            ageing: (!needs_a_line).then_some(Ageing::Valid),
        };
        accounts
            .push((account, if shadowed { Source::NowhereYet } else { Source::WellFormedLine }));
    }
    accounts
}

/// What a line of shadow says of the account at `place`.
struct Entry {
    place: usize,
    hash: Arc<Description>,
    ageing: Option<Ageing>,
}

/// The accounts as they are read. Until the end, `names` holds their names.
#[derive(Default)]
struct Survey {
    accounts: Vec<Account>,
    sources: Vec<Source>,
    names: IndexSet<Box<[u8]>>,
}

impl Survey {
    /// Of two lines with one name, logins use the first.
    fn add(&mut self, mut account: Account, source: Source) {
        if self.names.insert(std::mem::take(&mut account.name)) {
            self.accounts.push(account);
            self.sources.push(source);
        }
    }

    /// shadow is mostly in passwd's order, and a right guess saves several cache misses.
    fn place_of(&self, name: &[u8], guess: usize) -> Option<usize> {
        if self.names.get_index(guess).is_some_and(|guessed| **guessed == *name) {
            return Some(guess);
        }
        self.names.get_index_of(name)
    }

    fn read_shadow(&self, secrets: &Secrets, text: &[u8]) -> Vec<Entry> {
        let (mut kinds, mut entries, today) = (Kinds::default(), Vec::new(), ageing::today());
        for fields in shadow::records(text, None) {
            let next = entries.last().map_or(0, |last: &Entry| last.place + 1);
            let Some(place) = self.place_of(fields[0], next) else { continue };
            let dates = nss::shadow_dates(&fields).filter(|_| fields.len() > 2).map(Dates::new);
            let field = fields.get(1).copied().unwrap_or_default();
            let hash = kinds.of(secrets, if dates.is_some() { field } else { field.trim_ascii() });
            let ageing = dates.map(|dates| dates.state(field, today).ageing);
            entries.push(Entry { place, hash, ageing });
        }
        entries
    }

    fn complete(&mut self, Entry { place, hash, ageing }: Entry) {
        let source = if ageing.is_some() { Source::WellFormedLine } else { Source::MalformedLine };
        if source > self.sources[place] {
            self.sources[place] = source;
            (self.accounts[place].hash, self.accounts[place].ageing) = (hash, ageing);
        }
    }

    fn finish(mut self) -> Vec<Account> {
        for (account, name) in self.accounts.iter_mut().zip(self.names) {
            account.name = name;
        }
        self.accounts
    }
}

/// The accounts in directories that have a hash which NSS shows, and no local namesake.
pub fn in_directories(secrets: &Secrets, local: &[Account]) -> Result<Vec<Account>> {
    let text = directory::lines()?;
    let (mut kinds, mut names, mut accounts) = (Kinds::default(), HashSet::new(), Vec::new());
    for fields in shadow::records(&text, None).filter(|fields| fields.len() > 1) {
        let (name, hash) = (fields[0], kinds.of(secrets, fields[1]));
        if hash.has_hash() && names.insert(name) {
            let ageing = Some(Ageing::Valid);
            accounts.push(Account { name: name.into(), uid: None, hash, ageing });
        }
    }
    if !accounts.is_empty() {
        local.iter().for_each(|account| _ = names.remove(&account.name[..]));
        accounts.retain(|account| names.contains(&account.name[..]));
    }
    Ok(accounts)
}

/// Every account that a command could lock out. The plan is refused if some cannot be seen.
pub fn at_risk(secrets: &Secrets, plan: &mut crate::plan::Plan<'_>) -> Result<Vec<Account>> {
    let mut accounts = survey(secrets)?;
    match in_directories(secrets, &accounts) {
        Ok(others) => accounts.extend(others),
        Err(why) => plan.refuse(format_args!("cannot tell who would be locked out: {why}")),
    }
    Ok(accounts)
}

/// The names of the accounts whose hash is of some kind, if there are any.
pub fn named(accounts: &[Account], which: impl Fn(&Description) -> bool) -> Option<String> {
    let chosen = accounts.iter().filter(|account| which(&account.hash));
    output::any_names(chosen.map(|account| &account.name[..]))
}

/// The names of the accounts whose line in shadow is malformed or missing, if there are any.
pub fn malformed(accounts: &[Account]) -> Option<String> {
    let chosen = accounts.iter().filter(|account| account.ageing.is_none());
    output::any_names(chosen.map(|account| &account.name[..]))
}
