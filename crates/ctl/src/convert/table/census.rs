//! Counting a table's passwords by method, key and ROM, for `audit --stdin`.

use std::collections::BTreeMap;
use std::io::Read;

use yescrypt_core::Result;
use yescrypt_core::policy::{Method, Policy};
use yescrypt_core::secrets::Name;

use super::findings::Findings;
use super::reader::Reader;
use crate::accounts::description::{Dependency, Description};
use crate::convert::field::{Content, Field};

#[derive(Default)]
pub struct Census {
    pub protected: u64,
    pub unprotected: u64,
    pub without_password: u64,
    /// How many of the protected need a key or ROM that this host lacks.
    pub stranded: u64,
    pub methods: BTreeMap<String, u64>,
    pub keys: BTreeMap<String, u64>,
    pub roms: BTreeMap<String, u64>,
    /// The records that are not protected, or that need a key or ROM which new hashes do not get.
    pub findings: Findings,
}

impl Census {
    pub fn take(policy: &Policy, mut reader: Reader<impl Read>) -> Result<Self> {
        let (mut census, place) = (Self::default(), reader.place());
        let old_keys = old_keys(policy);
        while let Some(record) = reader.read()? {
            for password in &record.passwords {
                let remarks = match &password.value {
                    Ok(value) => census.count(policy, &old_keys, &Field::read(value, place)),
                    Err(why) => census.count_unprotected("unknown", why),
                };
                for remark in remarks {
                    census.findings.add(remark, password.line, record.id.as_deref());
                }
            }
        }
        Ok(census)
    }

    pub fn records(&self) -> u64 {
        self.protected + self.unprotected + self.without_password
    }

    pub fn is_all_protected(&self) -> bool {
        self.unprotected == 0 && self.stranded == 0
    }

    /// Counts a field, and gives what there is to say of it.
    fn count(&mut self, policy: &Policy, old_keys: &[&Name], field: &Field<'_>) -> Vec<String> {
        let cure = "run `yescryptctl protect --stdin`";
        let hash = match &field.content {
            Content::NoPassword => {
                self.without_password += 1;
                return Vec::new();
            }
            Content::Yescrypt(hash) => Description::of_setting(&policy.secrets, hash.setting()),
            Content::Old(old) => return self.count_unprotected(Method::of(old).name(), cure),
            Content::Web(old) => return self.count_unprotected(old.setting.name(), cure),
            Content::Clear => return self.count_unprotected("plain", cure),
            Content::Damaged => return self.count_unprotected("damaged", field.why_left()),
            _ => return self.count_unprotected("unknown", field.why_left()),
        };
        if !hash.is_protected() {
            return self.count_unprotected(hash.holds.name(), cure);
        }
        self.protected += 1;
        self.stranded += u64::from(hash.is_stranded());
        let method = hash.wraps.map_or("yescrypt".into(), |old| format!("wraps-{old}"));
        *self.methods.entry(method).or_default() += 1;

        let mut remarks = Vec::new();
        let is_old_key = |name: &Name| old_keys.contains(&name);
        let is_old_rom = |name: &Name| policy.config.rom.as_ref() != Some(name);
        for (what, need, counts, is_old) in [
            ("key", &hash.key, &mut self.keys, &is_old_key as &dyn Fn(&Name) -> bool),
            ("ROM", &hash.rom, &mut self.roms, &is_old_rom),
        ] {
            let Some(Dependency { name, .. }) = need else { continue };
            let label = Dependency::label(need);
            match name {
                None => {
                    remarks.push(format!("it needs {what} {label}, which this host cannot use"))
                }
                Some(name) if is_old(name) => {
                    remarks.push(format!("it still needs the old {what} {name}"));
                }
                Some(_) => (),
            }
            *counts.entry(label).or_default() += 1;
        }
        remarks
    }

    fn count_unprotected(&mut self, method: &str, why: impl ToString) -> Vec<String> {
        self.unprotected += 1;
        *self.methods.entry(method.into()).or_default() += 1;
        vec![format!("it is not protected ({method}); {}", why.to_string())]
    }
}

/// The keys that have made new hashes, but no longer do. A key on standby is not one of them.
fn old_keys(policy: &Policy) -> Vec<&Name> {
    let secrets = &policy.secrets;
    let is_old = |name: &&Name| match secrets.owner(name) {
        Some(owner) => owner.since.is_some() && secrets.newest_key_of(&owner.group) != Some(name),
        None => policy.config.key.as_ref() != Some(name),
    };
    secrets.key_files.keys().filter(is_old).collect()
}
