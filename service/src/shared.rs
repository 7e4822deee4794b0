//! What the threads share.

use crate::pool::Pool;
use crate::queue::Queue;
use crate::statistics::Statistics;

pub struct Service {
    pub queue: Queue,
    pub pool: Pool,
    pub statistics: Statistics,
    pub workers: usize,
}
