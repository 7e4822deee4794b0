//! The thread that accepts connections and reads their requests. It never blocks on a client.

use std::convert::Infallible;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use yescrypt_host::secrets::rom;
use yescrypt_host::{Context, Result, fault};

use crate::client::Client;
use crate::shared::Service;

/// How long a request may take to arrive. The module sends it at once.
const PATIENCE: Duration = Duration::from_secs(3);
/// How many connections may be waiting for their request.
const MAX_SILENT: usize = 128;
/// If no worker has come free for this long, we exit, and systemd starts new ones.
const STUCK: Duration = Duration::from_secs(60);
const TICK_MILLISECONDS: u16 = 500;

pub fn run(service: &Service, listener: &UnixListener) -> Result<Infallible> {
    let mut silent: Vec<Client> = Vec::new();
    let mut ticked = Instant::now();
    loop {
        let sockets = silent.iter().map(Client::as_fd).chain([listener.as_fd()]);
        let mut watched: Vec<_> = sockets.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match poll(&mut watched, TICK_MILLISECONDS) {
            Err(Errno::EINTR) => continue,
            other => other.context("cannot wait for clients")?,
        };
        let ready: Vec<bool> = watched.iter().map(|fd| fd.any() != Some(false)).collect();

        for (client, &ready) in std::mem::take(&mut silent).into_iter().zip(&ready) {
            if ready {
                advance(service, client, &mut silent);
            } else if client.arrived.elapsed() < PATIENCE {
                silent.push(client);
            }
        }
        // A few at a time, so that a flood of connections cannot keep us from reading.
        let incoming = listener.incoming().take(if ready.ends_with(&[true]) { 16 } else { 0 });
        for client in incoming.map_while(|stream| stream.ok()).flat_map(Client::new) {
            advance(service, client, &mut silent);
        }
        while silent.len() > MAX_SILENT {
            drop_one_of_the_greediest(&mut silent);
        }

        if ticked.elapsed().as_millis() >= TICK_MILLISECONDS.into() {
            ticked = Instant::now();
            if service.queue.reassure() > STUCK {
                return Err(fault!(
                    System,
                    "every worker is stuck, in a name service or on an endless hash"
                ));
            }
            rom::release_unloaded();
            service.pool.release_if_unused();
        }
    }
}

fn advance(service: &Service, mut client: Client, silent: &mut Vec<Client>) {
    match client.read() {
        Ok(true) => {
            if let Some((refused, reply)) = service.queue.admit(client) {
                service.statistics.count(&reply, None);
                refused.send(&reply);
            }
        }
        Ok(false) if client.arrived.elapsed() < PATIENCE => silent.push(client),
        _ => (),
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
