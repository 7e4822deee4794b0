//! The thread that accepts applications and reads their calls. It never blocks on one.

use std::convert::Infallible;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Instant;

use yescrypt_core::{Context, Result};
use yescrypt_rom::wipe_stack;

use crate::shared::Service;
use crate::socket;
use crate::task::{Call, Task};
use crate::varlink::connection::Connection;
use crate::varlink::idle::Event;
use crate::varlink::question::Message;

const TICK_MILLISECONDS: u16 = 500;

pub fn run(service: &Service, listener: &UnixListener) -> Result<Infallible> {
    service.idle.watch(listener).context("cannot wait for applications")?;
    let mut ticked = Instant::now();
    loop {
        for event in service.idle.wait(TICK_MILLISECONDS).context("cannot wait for applications")? {
            match event {
                Event::Ready(connection) => advance(service, connection),
                // A few at a time, so that a flood of connections cannot keep us from reading.
                Event::Incoming => {
                    let incoming = listener.incoming().take(16).map_while(|stream| stream.ok());
                    incoming.flat_map(greet).for_each(|connection| advance(service, connection));
                }
            }
        }
        wipe_stack();
        if ticked.elapsed().as_millis() >= TICK_MILLISECONDS.into() {
            ticked = Instant::now();
            service.idle.sweep();
            service.latest.forget();
        }
    }
}

fn greet(stream: UnixStream) -> std::io::Result<Connection> {
    let caller = socket::caller(&stream)?;
    Connection::new(stream, caller)
}

#[inline(never)]
fn advance(service: &Service, mut connection: Connection) {
    match connection.next() {
        Ok(Some(Message::Question(question))) => {
            service.admit(&service.queue, Task::Call(Call { connection, question }.into()))
        }
        Ok(Some(Message::Answered(answer))) => service.idle.answer(connection, &answer),
        Ok(Some(Message::Oneway) | None) => service.idle.keep(connection),
        Err(_) => (),
    }
}
