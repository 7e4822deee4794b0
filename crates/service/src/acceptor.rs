//! The thread that accepts connections and reads their requests. It never blocks on a client.

use std::convert::Infallible;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use yescrypt_core::secrets::rom;
use yescrypt_core::{Context, Result, fault};
use yescrypt_protocol::Reply;

use crate::client::{Client, send};
use crate::shared::Service;
use crate::task::Task;

/// How long a request may take to arrive. The module sends it at once.
const PATIENCE: Duration = Duration::from_secs(3);
/// How many connections may be waiting for their request.
const MAX_SILENT: usize = 128;
/// If no worker has come free for this long, we exit, and systemd starts new ones.
const STUCK: Duration = Duration::from_secs(60);
/// After this long we fall silent, so that the module tries the helper.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const TICK_MILLISECONDS: u16 = 500;

#[derive(Default)]
struct Connections {
    /// Those whose request has not come yet.
    silent: Vec<Client>,
    unanswered: Vec<(Instant, Weak<UnixStream>)>,
}

pub fn run(service: &Service, listener: &UnixListener) -> Result<Infallible> {
    let mut open = Connections::default();
    let mut ticked = Instant::now();
    loop {
        let sockets = open.silent.iter().map(Client::as_fd).chain([listener.as_fd()]);
        let mut watched: Vec<_> = sockets.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match poll(&mut watched, TICK_MILLISECONDS) {
            Err(Errno::EINTR) => continue,
            other => other.context("cannot wait for clients")?,
        };
        let ready: Vec<bool> = watched.iter().map(|fd| fd.any() != Some(false)).collect();

        for (client, &ready) in std::mem::take(&mut open.silent).into_iter().zip(&ready) {
            if ready {
                open.advance(service, client);
            } else if client.arrived.elapsed() < PATIENCE {
                open.silent.push(client);
            }
        }
        // A few at a time, so that a flood of connections cannot keep us from reading.
        let incoming = listener.incoming().take(if ready.ends_with(&[true]) { 16 } else { 0 });
        for client in incoming.map_while(|stream| stream.ok()).flat_map(Client::new) {
            open.advance(service, client);
        }
        while open.silent.len() > MAX_SILENT {
            drop_one_of_the_greediest(&mut open.silent);
        }

        if ticked.elapsed().as_millis() >= TICK_MILLISECONDS.into() {
            ticked = Instant::now();
            open.reassure();
            service.lookups.sweep();
            if service.queue.sweep() > STUCK {
                return Err(fault!(
                    System,
                    "every worker is stuck, on an endless hash or a file system"
                ));
            }
            rom::release_unloaded();
            service.pool.release_if_unused();
        }
    }
}

impl Connections {
    fn advance(&mut self, service: &Service, mut client: Client) {
        match client.read() {
            Ok(true) => {
                self.unanswered.push((client.arrived, Arc::downgrade(&client.stream)));
                service.admit(&service.queue, Task::New(client));
            }
            Ok(false) if client.arrived.elapsed() < PATIENCE => self.silent.push(client),
            _ => (),
        }
    }

    /// Tells those who wait that we are alive, since the module soon gives up on silence.
    fn reassure(&mut self) {
        self.unanswered.retain(|(arrived, stream)| {
            let Some(stream) = stream.upgrade() else { return false };
            if arrived.elapsed().as_millis() >= TICK_MILLISECONDS.into() {
                send(&stream, &Reply::Waiting);
            }
            arrived.elapsed() < LONGEST_WAIT
        });
    }
}

/// Closes the oldest silent connection of the uid that has the most, sparing root's if it can.
fn drop_one_of_the_greediest(silent: &mut Vec<Client>) {
    let uids: Vec<u32> = silent.iter().map(|client| client.caller.uid).collect();
    let greed = |uid: u32| (uid != 0, uids.iter().filter(|&&other| other == uid).count());
    if let Some(oldest) = (0..uids.len()).rev().max_by_key(|&i| greed(uids[i])) {
        silent.remove(oldest);
    }
}
