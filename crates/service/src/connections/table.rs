//! The connections that wait for their clients.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use super::connection::{Connection, Protocol};
use super::listeners::Listener;

/// How long a message may take to arrive.
const PATIENCE: Duration = Duration::from_secs(3);
/// Epoll names a connection by its descriptor, and a listener by this plus its place.
const FIRST_LISTENER: u64 = 1 << 32;

pub enum Event<'a> {
    Incoming(&'a Listener),
    Ready(Connection),
}

pub struct Table {
    epoll: Epoll,
    listeners: Vec<Listener>,
    by_descriptor: Mutex<HashMap<u64, Connection>>,
    /// How many connections may wait at once.
    room: usize,
}

impl Table {
    pub fn new(listeners: Vec<Listener>, room: usize) -> nix::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        for (listener, name) in listeners.iter().zip(FIRST_LISTENER..) {
            epoll.add(&listener.socket, EpollEvent::new(EpollFlags::EPOLLIN, name))?;
        }
        Ok(Self { epoll, listeners, by_descriptor: Mutex::default(), room })
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u64, Connection>> {
        self.by_descriptor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps a connection until it can go on.
    pub fn keep(&self, connection: Connection) {
        let ready =
            if connection.has_backlog() { EpollFlags::EPOLLOUT } else { EpollFlags::EPOLLIN };
        let socket = connection.socket.as_fd();
        let descriptor = socket.as_raw_fd() as u64;
        let mut event = EpollEvent::new(ready | EpollFlags::EPOLLONESHOT, descriptor);
        // Take the lock first, or the event could come before the connection can be found.
        let mut all = self.lock();
        if self.epoll.modify(socket, &mut event).or_else(|_| self.epoll.add(socket, event)).is_ok()
        {
            all.insert(descriptor, connection);
        }
        if all.len() > self.room {
            close_one_of_the_greediest(&mut all);
        }
    }

    /// Sends an answer. An application's connection is then kept for its next call.
    pub fn answer(&self, mut connection: Connection, answer: Vec<u8>) {
        if connection.send(answer).is_ok() && connection.protocol == Protocol::Varlink {
            self.keep(connection);
        }
    }

    /// What has happened, as soon as anything has, or after `patience`.
    pub fn wait(&self, patience: Duration) -> nix::Result<Vec<Event<'_>>> {
        let mut events = [EpollEvent::empty(); 64];
        let count = match self.epoll.wait(&mut events, patience.as_millis() as u16) {
            Err(Errno::EINTR) => 0,
            other => other?,
        };
        let mut all = self.lock();
        let each = |event: &EpollEvent| match event.data().checked_sub(FIRST_LISTENER) {
            Some(place) => Some(Event::Incoming(&self.listeners[place as usize])),
            None => all.remove(&event.data()).map(Event::Ready),
        };
        Ok(events[..count].iter().filter_map(each).collect())
    }

    /// Hangs up on clients whose message is overdue. Half a message may hold a password.
    pub fn sweep(&self) {
        self.lock().retain(|_, one| one.may_idle() || one.active.elapsed() < PATIENCE)
    }
}

/// Closes the stalest connection of the user who has the most on one socket. Varlink callers who
/// are in no application's group lose theirs first.
fn close_one_of_the_greediest(all: &mut HashMap<u64, Connection>) {
    let owner = |one: &Connection| (one.user, one.protocol == Protocol::Varlink);
    let mut counts: HashMap<(u32, bool), usize> = HashMap::new();
    for one in all.values() {
        *counts.entry(owner(one)).or_default() += 1;
    }
    let greed = |one: &Connection| {
        let is_stranger = one.protocol == Protocol::Varlink && !one.is_member;
        (is_stranger, counts[&owner(one)], Reverse(one.active))
    };
    if let Some((&descriptor, _)) = all.iter().max_by_key(|(_, one)| greed(one)) {
        all.remove(&descriptor);
    }
}
