//! Answers that wait for their time. They hold no worker and no password.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::table::Table;

struct Held {
    due: Instant,
    connection: Connection,
    answer: Vec<u8>,
}

pub struct Delayed {
    table: &'static Table,
    /// The earliest comes first.
    held: Mutex<VecDeque<Held>>,
    added: Condvar,
    room: usize,
}

impl Delayed {
    pub fn new(table: &'static Table, room: usize) -> Self {
        Self { table, held: Mutex::default(), added: Condvar::new(), room }
    }

    /// Sends `answer` at `due`, or at once if descriptors would run out.
    pub fn answer_at(&self, due: Instant, connection: Connection, answer: Vec<u8>) {
        if due > Instant::now() {
            let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
            if held.len() < self.room {
                let place = held.partition_point(|other| other.due <= due);
                held.insert(place, Held { due, connection, answer });
                return self.added.notify_one();
            }
        }
        self.table.answer(connection, answer);
    }

    pub fn run(&self) -> ! {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let next = held.front().map(|next| next.due.saturating_duration_since(Instant::now()));
            let wait = next.unwrap_or(Duration::from_secs(3600));
            if !wait.is_zero() {
                held =
                    self.added.wait_timeout(held, wait).unwrap_or_else(PoisonError::into_inner).0;
            } else if let Some(Held { connection, answer, .. }) = held.pop_front() {
                self.table.answer(connection, answer);
            }
        }
    }
}
