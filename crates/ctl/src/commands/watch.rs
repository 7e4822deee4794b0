//! `rom watch`: it holds each loaded ROM, reads it slowly, and repairs any damage.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use yescrypt_core::secrets::pages::{PAGE, PageSums};
use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::secrets::{Name, Recipe, Secrets};
use yescrypt_core::sys::shm::HUGE_PAGE;
use yescrypt_core::{Result, log};

use crate::plan::executor::{Mode, execute};
use crate::rom::{load, sums, watcher};
use crate::store::Store;
use crate::store::inventory::Inventory;
use crate::system::boot;
use crate::system::process::need_root;

const TICK: Duration = Duration::from_secs(1);
/// What is read in each tick, of all ROMs together: a gigabyte in three minutes.
const SLICE: usize = 6 << 20;
/// How long to wait after a repair has failed.
const RETRY: Duration = Duration::from_secs(60);

pub fn run() -> Result<()> {
    need_root()?;
    let (_lock, mut watch) = (watcher::lock()?, Watch::default());
    // Only this process can keep them loaded. Later, a ROM that is unloaded stays so.
    if watcher::is_needed() {
        Secrets::read().recipes().iter().for_each(|recipe| watch.load(&recipe.name));
    }
    boot::tell_ready();
    loop {
        watch.tick();
        std::thread::sleep(TICK);
    }
}

struct Held {
    rom: Attached,
    /// Where the next slice starts.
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
        sums.are_whole(rom, reported.into_iter().chain([slice]))
    }
}

#[derive(Default)]
struct Watch {
    held: BTreeMap<Name, Held>,
    failed: BTreeMap<Name, Instant>,
}

impl Watch {
    fn tick(&mut self) {
        self.held.retain(|_, held| !held.rom.is_unloaded());
        let secrets = Secrets::read();
        let recipes = secrets.recipes();
        for recipe in &recipes {
            let name = &recipe.name;
            let Some(held) = self.held.get_mut(name) else {
                // Its loader may not have written the checksums yet, so it is read next time.
                self.held.extend(Attached::new(recipe).map(|rom| (name.clone(), Held::new(rom))));
                continue;
            };
            if self.failed.get(name).is_some_and(|at| at.elapsed() < RETRY) {
                continue;
            }
            match PageSums::open(recipe) {
                Some(sums) if held.seems_whole(&sums, recipe, SLICE / recipes.len()) => continue,
                Some(_) => log::error(format!("ROM {name} is damaged; test this machine's memory")),
                None => (),
            }
            self.load(name);
        }
    }

    /// Does what `rom load` does, which also logs it.
    fn load(&mut self, name: &Name) {
        if let Err(why) = self.try_load(name) {
            log::error(format_args!("cannot look after ROM {name}: {why}"));
            self.failed.insert(name.clone(), Instant::now());
        }
    }

    fn try_load(&mut self, name: &Name) -> Result<()> {
        let store = Store::lock()?;
        // It may have been unloaded on purpose while we waited for the lock.
        if self.held.get(name).is_some_and(|held| held.rom.is_unloaded()) {
            return Ok(());
        }
        // A rebuild may need the old copy's memory, so let go of it unless it would vanish.
        let _old = self.held.remove(name).filter(|_| watcher::is_needed());
        let built = Cell::new(None);
        let keep = |_: &Recipe, rom| {
            built.set(Some(rom));
            Ok(())
        };
        let plan = load::plan(&store, store.secrets().recipe(name)?, keep);
        let loaded = execute(Mode::default(), plan);
        if let Ok(rom) = Attached::new(store.secrets().recipe(name)?) {
            self.held.insert(name.clone(), Held::new(rom));
        }
        loaded.map(drop)
    }
}
