//! The resident keeper: it holds each loaded ROM, reads it slowly, and has damage repaired.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use yescrypt_core::secrets::pages::{PAGE, PageSums};
use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::secrets::{Name, Recipe, Secrets};
use yescrypt_core::sys::shm::HUGE_PAGE;
use yescrypt_core::{Result, log};

use super::{keeper, load, sums};
use crate::store::inventory::Inventory;
use crate::store::writer::SecretsWriter;
use crate::ui::Steps;

pub const TICK: Duration = Duration::from_secs(1);
/// What is read in each tick, of all ROMs together: a gigabyte in three minutes.
const SLICE: usize = 6 << 20;
/// How long to wait after a repair has failed.
const RETRY: Duration = Duration::from_secs(60);

struct Held {
    rom: Attached,
    /// Where to read on.
    next: usize,
}

impl Held {
    fn new(rom: Attached) -> Self {
        // Helpers share our page tables, so fill them in.
        rom.bytes().iter().step_by(HUGE_PAGE).for_each(|byte| _ = black_box(*byte));
        Self { rom, next: 0 }
    }

    /// Reads the next `count` bytes, and any page that a login has reported.
    fn seems_whole(&mut self, sums: &PageSums, recipe: &Recipe, count: usize) -> bool {
        let rom = self.rom.bytes();
        let slice = self.next..rom.len().min(self.next + count);
        self.next = slice.end % rom.len();
        let reported = sums::reported_page(recipe).map(|page| page * PAGE..(page + 1) * PAGE);
        reported.into_iter().chain([slice]).all(|bytes| sums.are_whole(rom, bytes))
    }
}

#[derive(Default)]
pub struct Watcher {
    held: BTreeMap<Name, Held>,
    failed: BTreeMap<Name, Instant>,
}

impl Watcher {
    /// Loads the ROMs that only we can keep alive. Later, one that is unloaded stays so.
    pub fn start() -> Self {
        let mut watcher = Self::default();
        if keeper::is_needed() {
            for recipe in Secrets::read().recipes() {
                watcher.load(&recipe.name, "loaded");
            }
        }
        watcher
    }

    pub fn tick(&mut self) {
        self.held.retain(|_, held| !held.rom.is_unloaded());
        let secrets = Secrets::read();
        let recipes = secrets.recipes();
        for recipe in &recipes {
            let name = &recipe.name;
            if !self.held.contains_key(name) {
                self.held.extend(Attached::new(recipe).map(|rom| (name.clone(), Held::new(rom))));
                // Its loader may not have left the checksums yet.
                continue;
            }
            if self.failed.get(name).is_some_and(|at| at.elapsed() < RETRY) {
                continue;
            }
            let Some(held) = self.held.get_mut(name) else { continue };
            let Some(sums) = PageSums::open(recipe) else {
                self.load(name, "made checksums for");
                continue;
            };
            if !held.seems_whole(&sums, recipe, SLICE / recipes.len()) {
                log::error(format_args!("ROM {name} is damaged; test this machine's memory"));
                self.load(name, "repaired");
            }
        }
    }

    fn load(&mut self, name: &Name, done: &str) {
        match self.load_locked(name) {
            Ok(true) => log::notice(format_args!("{done} ROM {name}")),
            Ok(false) => (),
            Err(why) => {
                log::error(format_args!("cannot look after ROM {name}: {why}"));
                self.failed.insert(name.clone(), Instant::now());
            }
        }
    }

    fn load_locked(&mut self, name: &Name) -> Result<bool> {
        let steps = Steps { dry_run: false, force: false };
        let writer = SecretsWriter::open(steps)?;
        // It may have been unloaded on purpose while we waited for the lock.
        if self.held.get(name).is_some_and(|held| held.rom.is_unloaded()) {
            return Ok(false);
        }
        // A rebuild may need the old copy's memory.
        let _old = self.held.remove(name).filter(|_| keeper::is_needed());
        let secrets = writer.secrets();
        let recipe = secrets.recipe(name)?;
        let loaded = load::load(&writer, recipe, steps);
        let now = writer.secrets();
        if let Ok(rom) = Attached::new(now.recipe(name)?) {
            self.held.insert(name.clone(), Held::new(rom));
        }
        if PageSums::open(recipe).is_none() {
            self.failed.insert(name.clone(), Instant::now());
        }
        loaded.map(|_| true)
    }
}
