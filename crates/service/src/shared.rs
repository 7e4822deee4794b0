//! What the threads share.

use crate::client::send;
use crate::delay::Delay;
use crate::local::LocalNames;
use crate::pool::Pool;
use crate::queue::Queue;
use crate::snapshot::LatestSnapshot;
use crate::statistics::Statistics;
use crate::task::Task;
use crate::varlink::answer::Answer;
use crate::varlink::idle::Idle;

pub struct Service {
    /// For the workers, which hash.
    pub queue: Queue,
    /// For the threads that look up names which are not in the local files.
    pub lookups: Queue,
    pub local: LocalNames,
    pub delay: Delay,
    pub idle: Idle,
    pub latest: LatestSnapshot,
    pub pool: Pool,
    pub statistics: Statistics,
    pub workers: usize,
}

impl Service {
    /// Puts a task in one of the queues, and answers whichever has no room there.
    pub fn admit(&self, queue: &Queue, task: Task) {
        if let Some((refused, reply)) = queue.admit(task) {
            self.statistics.count(&reply, None);
            match refused {
                Task::New(client) => send(&client.stream, &reply),
                Task::Prepared(pending) => send(&pending.client.stream, &reply),
                Task::Call(call) => self.idle.answer(call.connection, &Answer::Overloaded),
            }
        }
    }
}
