//! Holding refusals until their time, with no worker and no password.

use std::collections::VecDeque;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use yescrypt_protocol::Reply;

use crate::client::send;

struct Held {
    due: Instant,
    stream: Arc<UnixStream>,
    reply: Reply,
}

pub struct Delay {
    /// The earliest first.
    held: Mutex<VecDeque<Held>>,
    added: Condvar,
    room: usize,
}

impl Delay {
    pub fn new(room: usize) -> Self {
        Self { held: Mutex::default(), added: Condvar::new(), room }
    }

    /// Sends `reply` at `due`, or at once if descriptors would run out.
    pub fn send_at(&self, due: Instant, stream: &Arc<UnixStream>, reply: Reply) {
        if due > Instant::now() {
            let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
            if held.len() < self.room {
                let place = held.partition_point(|other| other.due <= due);
                held.insert(place, Held { due, stream: stream.clone(), reply });
                return self.added.notify_one();
            }
        }
        send(stream, &reply);
    }

    pub fn run(&self) -> ! {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let next = held.front().map(|next| next.due.saturating_duration_since(Instant::now()));
            let wait = next.unwrap_or(Duration::from_secs(3600));
            if !wait.is_zero() {
                held =
                    self.added.wait_timeout(held, wait).unwrap_or_else(PoisonError::into_inner).0;
            } else if let Some(Held { stream, reply, .. }) = held.pop_front() {
                send(&stream, &reply);
            }
        }
    }
}
