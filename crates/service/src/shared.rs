//! What logins and applications have in common.

use crate::connections::delayed::Delayed;
use crate::connections::table::Table;
use crate::reports::statistics::Statistics;
use crate::scheduling::memory::Memory;

pub struct Shared {
    pub connections: &'static Table,
    pub delayed: Delayed,
    pub memory: Memory,
    pub statistics: Statistics,
    /// The number of cores. Logins have that many workers, and so may each application.
    pub workers: usize,
}

impl Shared {
    /// Whether each worker could hold two hashes of this size within `budget`.
    pub fn has_room_for_pairs(&self, bytes: u64, budget: u64) -> bool {
        2 * bytes <= budget / self.workers as u64
    }
}
