//! How this host's secrets are sealed, if they are.

use std::path::{Path, PathBuf};

use yescrypt_core::fields::{self, Record};
use yescrypt_core::secrets::FOLDER;
use yescrypt_core::{Context, Result, fault, files};

#[derive(Clone, PartialEq)]
pub enum Method {
    Tpm(Tpm),
    /// Something else supplies an export after each boot.
    External,
}

#[derive(Clone, PartialEq)]
pub struct Tpm {
    /// As systemd-creds takes them.
    pub device: String,
    /// Empty for none.
    pub pcrs: String,
}

pub fn path() -> PathBuf {
    Path::new(FOLDER).join("sealing")
}

impl Method {
    pub fn read() -> Result<Option<Self>> {
        let Some(bytes) = files::read_trusted(&path(), 4096)? else { return Ok(None) };
        let text = fields::text(&bytes);
        let parse = |record: Record<'_>| match record.text("with")? {
            "tpm2" => {
                Ok(Self::Tpm(Tpm { device: record.get("device")?, pcrs: record.get("pcrs")? }))
            }
            "external" => Ok(Self::External),
            _ => Err(fault!(Damaged, "its field `with` is damaged")),
        };
        let method = Record::parse(&text).and_then(parse).context(path().display());
        method.map(Some).map_err(|why| why.cure("delete it, and run `yescryptctl seal` again"))
    }

    pub fn fields(&self) -> String {
        match self {
            Self::Tpm(Tpm { device, pcrs }) => {
                format!("with = tpm2\ndevice = {device}\npcrs = {pcrs}\n")
            }
            Self::External => "with = external\n".into(),
        }
    }
}
