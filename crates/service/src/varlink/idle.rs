//! The connections that have no call under way.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixListener;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use super::answer::Answer;
use super::connection::Connection;

/// How long a message may take to arrive, once it has begun.
const PATIENCE: Duration = Duration::from_secs(3);
/// Stands for the listener among the connections' descriptors.
const LISTENER: u64 = u64::MAX;

pub enum Event {
    Incoming,
    Ready(Connection),
}

pub struct Idle {
    epoll: Epoll,
    by_descriptor: Mutex<HashMap<u64, Connection>>,
    room: usize,
}

impl Idle {
    pub fn new(room: usize) -> nix::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        Ok(Self { epoll, by_descriptor: Mutex::default(), room })
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u64, Connection>> {
        self.by_descriptor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn watch(&self, listener: &UnixListener) -> nix::Result<()> {
        self.epoll.add(listener, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER))
    }

    /// Keeps a connection until it can go on.
    pub fn keep(&self, connection: Connection) {
        let ready =
            if connection.has_backlog() { EpollFlags::EPOLLOUT } else { EpollFlags::EPOLLIN };
        let descriptor = connection.as_fd().as_raw_fd() as u64;
        let mut event = EpollEvent::new(ready | EpollFlags::EPOLLONESHOT, descriptor);
        // Under the lock, or its event could come before it can be found.
        let mut all = self.lock();
        let watched = self.epoll.modify(&connection, &mut event);
        if watched.or_else(|_| self.epoll.add(&connection, event)).is_ok() {
            all.insert(descriptor, connection);
        }
        if all.len() > self.room {
            drop_one_of_the_greediest(&mut all);
        }
    }

    /// Answers a connection's call, and keeps it for its next.
    pub fn answer(&self, mut connection: Connection, answer: &Answer) {
        if connection.send(answer).is_ok() {
            self.keep(connection);
        }
    }

    /// What has happened, as soon as anything has, or after this many milliseconds.
    pub fn wait(&self, milliseconds: u16) -> nix::Result<Vec<Event>> {
        let mut events = [EpollEvent::empty(); 64];
        let count = match self.epoll.wait(&mut events, milliseconds) {
            Err(Errno::EINTR) => 0,
            other => other?,
        };
        let mut all = self.lock();
        let each = |event: &EpollEvent| match event.data() {
            LISTENER => Some(Event::Incoming),
            descriptor => all.remove(&descriptor).map(Event::Ready),
        };
        Ok(events[..count].iter().filter_map(each).collect())
    }

    /// Hangs up on those who stopped in the middle of a message, which may hold a password.
    pub fn sweep(&self) {
        self.lock().retain(|_, one| !one.has_part_of_a_message() || one.active.elapsed() < PATIENCE)
    }
}

/// Closes the stalest connection of the uid that has the most, sparing applications if it can.
fn drop_one_of_the_greediest(all: &mut HashMap<u64, Connection>) {
    let mut uids: HashMap<u32, (bool, usize)> = HashMap::new();
    for one in all.values() {
        let (is_stranger, count) = uids.entry(one.caller.uid).or_insert((true, 0));
        *is_stranger &= !one.is_member;
        *count += 1;
    }
    // A uid's first connection has had no chance to show that it is a member's.
    let greed = |one: &Connection| {
        let (is_stranger, count) = uids[&one.caller.uid];
        (is_stranger && count > 1, count, std::cmp::Reverse(one.active))
    };
    if let Some((&descriptor, _)) = all.iter().max_by_key(|(_, one)| greed(one)) {
        all.remove(&descriptor);
    }
}
