//! Attaching a loaded ROM, once it is known to be the real one.

use std::sync::{Arc, Mutex, PoisonError};

use yescrypt_rom::Rom;

use super::Recipe;
use super::pages::PageSums;
use crate::sys::shm::{Mapping, Segment};
use crate::{Fault, Result, fault};

/// A checked ROM, attached read-only.
pub struct Attached(pub(crate) Mapping);

/// Why a recipe's ROM cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Absence {
    /// No segment has its key.
    NotLoaded,
    /// The segment is not root's alone. Anyone can create a SysV key first.
    NotRoots,
    /// The segment has another size or digest.
    Another,
    /// The segment has no trailer yet.
    Unfinished,
    /// The system refused to show or attach it.
    Refused(Fault),
}

impl Absence {
    pub fn fault(&self, recipe: &Recipe) -> Fault {
        let name = &recipe.name;
        let cause = match self {
            Self::NotLoaded => {
                "is not loaded (or a private IPC namespace hides it; then enable yescryptd.socket)"
            }
            Self::NotRoots => "has been replaced by a segment that is not root's alone",
            Self::Another => "has been replaced by another ROM",
            Self::Unfinished => "is only partly built",
            Self::Refused(why) => {
                return why.clone().within(format_args!("ROM {name} cannot be attached"));
            }
        };
        fault!(Absent, "ROM {name} {cause}").cure(format_args!("run `yescryptctl rom load {name}`"))
    }
}

fn refused(error: std::io::Error) -> Absence {
    let cure = match error.raw_os_error() {
        Some(libc::ENOMEM) => "raise the calling service's address space limit, or run yescryptd",
        _ => "this needs root",
    };
    Absence::Refused(Fault::from(error).cure(cure))
}

/// The segment under the recipe's key, if its owner, mode and size are right.
pub fn segment(recipe: &Recipe) -> Result<Segment, Absence> {
    let segment = Segment::find(recipe.shm_key).map_err(refused)?.ok_or(Absence::NotLoaded)?;
    if segment.creator != 0 || segment.owner != 0 || segment.mode & 0o077 != 0 {
        Err(Absence::NotRoots)
    } else if segment.size != recipe.shape.bytes() {
        Err(Absence::Another)
    } else {
        Ok(segment)
    }
}

impl Attached {
    /// Checks the recipe's segment and attaches it.
    pub fn new(recipe: &Recipe) -> Result<Self, Absence> {
        let attached = Self(segment(recipe)?.attach_read_only().map_err(refused)?);
        if !attached.0.has_last_page() {
            return Err(Absence::Unfinished);
        }
        attached.check(recipe).map(|()| attached)
    }

    fn check(&self, recipe: &Recipe) -> Result<(), Absence> {
        let rom = self.rom().ok_or(Absence::Unfinished)?;
        if rom.digest() == recipe.digest { Ok(()) } else { Err(Absence::Another) }
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    pub fn rom(&self) -> Option<Rom<'_>> {
        Rom::new(self.0.bytes()).ok()
    }
}

/// A ROM that is ready for hashing.
#[derive(Clone)]
pub struct Loaded {
    pub attached: Arc<Attached>,
    pub sums: Option<Arc<PageSums>>,
}

/// The ROMs that this process has attached.
pub(crate) static LOADED: Mutex<Vec<Loaded>> = Mutex::new(Vec::new());

/// The recipe's ROM. It is checked on every call, but attached only once.
pub fn attach(recipe: &Recipe) -> Result<Loaded, Absence> {
    let mut all = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    let id = segment(recipe)?.id;
    let place = all.iter().position(|known| known.attached.0.id == id).unwrap_or(all.len());
    if place == all.len() {
        all.push(Loaded { attached: Attached::new(recipe)?.into(), sums: None });
    }
    let known = &mut all[place];
    known.attached.check(recipe)?;
    if !known.sums.as_ref().is_some_and(|sums| sums.is_current(recipe)) {
        known.sums = PageSums::open(recipe).map(Arc::new);
    }
    Ok(known.clone())
}
