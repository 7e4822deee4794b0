//! `explain`.

use serde_json::json;
use yescrypt_core::accounts::shadow;
use yescrypt_core::policy::{Policy, check_cost};
use yescrypt_core::secrets::Secrets;
use yescrypt_core::size::Size;
use yescrypt_core::{Result, fault};
use yescrypt_hashes::label::Labelled;
use yescrypt_hashes::web::WebHash;
use yescrypt_rom::{Mode, Params};

use super::args::Format;
use super::hashing;
use crate::accounts::description::{Dependency, Description};
use crate::store::inventory::Inventory;
use crate::ui::{output, say};

fn mode(params: &Params) -> &'static str {
    match params.mode() {
        Mode::Classic => "classic",
        Mode::Worm => "worm",
        Mode::ReadWrite => "rw",
    }
}

fn whereabouts(need: &Dependency, secrets: &Secrets) -> String {
    let id = need.id.as_ref().map_or(String::new(), |id| format!("id {id}, "));
    match &need.name {
        Some(name) => format!("{id}known here as {name}"),
        None if secrets.key_faults().is_empty() => format!("{id}not on this host"),
        None => format!("{id}not among those that you can read"),
    }
}

/// Explains a hash that only its own program can check until it is wrapped.
fn explain_web_hash(old: &WebHash, locked: bool, format: Format) -> Result<()> {
    let (name, too_costly) = (old.setting.name(), old.setting.check_cost().err());
    if format.json {
        return output::json(&json!({
            "method": name,
            "locked": locked,
            "portable": false,
            "affordable": too_costly.is_none(),
            "memory_bytes": old.setting.memory(),
        }));
    }
    say!("Method:      {name}{}", if locked { ", locked" } else { "" });
    say!("Protected:   no; `yescryptctl protect --stdin --key NAME` wraps it");
    too_costly.inspect(|why| say!("Refused:     {why}"));
    Ok(())
}

pub fn run(text: &str, format: Format) -> Result<()> {
    let parts = Labelled::split(text.trim().as_bytes());
    if let Some(Ok(old)) = WebHash::parse(&parts) {
        return explain_web_hash(&old, parts.is_locked(), format);
    }
    let (Policy { config, secrets }, text) = (Policy::read(), hashing::bare(text));
    let unlocked = &text[text.len() - shadow::unlocked(text.as_bytes()).len()..];
    let hash = match unlocked.starts_with("$y$") {
        true => Description {
            locked: unlocked != text,
            ..Description::of_setting(&secrets, &hashing::setting(unlocked)?)
        },
        false => Description::of(&secrets, text.as_bytes()),
    };
    if !hash.has_hash() {
        return Err(fault!(Invalid, "that is no hash that this system knows")
            .cure("put it in single quotes"));
    }
    let params = hash.params;
    let too_costly = params
        .iter()
        .chain(&hash.inner_params)
        .find_map(|it| check_cost(it, config.max_memory).err());

    if format.json {
        let need = |need: &Dependency| {
            json!({
                "id": need.id,
                "name": need.name.as_ref().map(ToString::to_string),
            })
        };
        return output::json(&json!({
            "method": hash.holds.name(),
            "wraps": hash.wraps,
            "locked": hash.locked,
            "portable": hash.is_portable(),
            "affordable": too_costly.is_none(),
            "rounds": hash.rounds,
            "mode": params.as_ref().map(mode),
            "n": params.map(|params| params.n()),
            "r": params.map(|params| params.r()),
            "p": params.map(|params| params.p()),
            "t": params.map(|params| params.t()),
            "nrom": params.and_then(|params| params.nrom()),
            "memory_bytes": params.map(|params| params.memory()),
            "rom_bytes": params.and_then(|params| params.rom_bytes()),
            "rom": hash.rom.as_ref().map(need),
            "key": hash.key.as_ref().map(need),
        }));
    }

    say!("Method:      {}{}", hash.holds.name(), if hash.locked { ", locked" } else { "" });
    hash.wraps.inspect(|method| say!("Wraps:       {method}"));
    hash.rounds.inspect(|rounds| say!("Rounds:      {rounds}"));
    if let Some(params) = params {
        let (n, r, p, t) = (params.n(), params.r(), params.p(), params.t());
        say!("Parameters:  mode {}, N = {n}, r = {r}, p = {p}, t = {t}", mode(&params));
        say!("RAM:         {}", Size(params.memory()));
        match (&hash.rom, params.rom_bytes().zip(params.nrom())) {
            (Some(need), Some((bytes, nrom))) => {
                say!(
                    "ROM:         {} (NROM = {nrom}), {}",
                    Size(bytes),
                    whereabouts(need, &secrets)
                );
            }
            _ => say!("ROM:         none"),
        }
        let key = hash.key.as_ref().map(|need| whereabouts(need, &secrets));
        say!("Key:         {}", key.as_deref().unwrap_or("none marked"));
    }
    say!(
        "Portable:    {}",
        if hash.is_portable() {
            "yes, crypt() can check it"
        } else {
            "no, only pam_yescrypt can check it"
        }
    );
    too_costly.inspect(|why| say!("Refused:     {why}"));
    Ok(())
}
