//! The one loop that accepts connections on both sockets and reads their messages. It never blocks
//! on a client, and parses nothing.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use yescrypt_core::{Bytes, Context, Fault, Result, fault};
use yescrypt_protocol::Reply;
use yescrypt_rom::wipe_stack;

use crate::applications::index::Rights;
use crate::applications::worker::{Applications, Call};
use crate::connections::connection::{Connection, Protocol, Received};
use crate::connections::listeners::Listener;
use crate::connections::socket::Socket;
use crate::connections::table::{Event, Table};
use crate::logins::request::Login;
use crate::logins::worker::Logins;
use crate::sandbox::channel::Answered;
use crate::varlink::answer::Answer;
use crate::varlink::question::{ARE_YOU_THERE, MAX_MESSAGE};

pub const TICK: Duration = Duration::from_millis(500);
/// After this long a waiting login hears nothing more, so that the module tries the helper.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// Connections are accepted this many at a time, so that a flood of them cannot stop the reading.
const BATCH: usize = 16;

pub struct Server {
    pub connections: &'static Table,
    pub logins: &'static Logins,
    pub applications: &'static Applications,
    /// Why the service cannot work, if it cannot. That is then its answer to everything, which
    /// sends logins to the helper at once.
    pub unfit: Option<Fault>,
    /// The logins that have had no reply yet, each with the time of its request.
    pub unanswered: Vec<(Instant, Weak<Socket>)>,
}

impl Server {
    pub fn run(mut self) -> Result<Infallible> {
        let mut ticked = Instant::now();
        loop {
            for event in self.connections.wait(TICK).context("cannot wait for clients")? {
                match event {
                    Event::Incoming(listener) => self.accept(listener),
                    Event::Ready(connection) => self.advance(connection, true),
                }
            }
            if ticked.elapsed() >= TICK {
                ticked = Instant::now();
                self.connections.sweep();
                self.reassure();
                wipe_stack();
            }
        }
    }

    fn accept(&mut self, listener: &Listener) {
        for stream in listener.socket.incoming().take(BATCH) {
            match stream.map(|stream| Connection::new(stream, listener.protocol)) {
                Ok(Ok(connection)) => self.advance(connection, false),
                Ok(Err(_)) => (),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Descriptors or memory have run out, and the listener stays ready meanwhile.
                Err(_) => return std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    /// Takes a connection as far as it can go now.
    fn advance(&mut self, mut connection: Connection, has_spoken: bool) {
        let mut rights = None;
        if connection.protocol == Protocol::Varlink {
            match self.applications.rights_of(&connection) {
                Ok(found) => rights = Some(found),
                Err(denial) if has_spoken => return self.deny(connection, denial),
                // Wait until the client has sent its call. Otherwise its sending would fail, and
                // it might never read the answer.
                Err(_) => return self.connections.keep(connection),
            }
            connection.is_member = true;
        }
        match (connection.receive(), rights) {
            (Ok(Received::Message(message)), None) => self.take_login(connection, message),
            (Ok(Received::Message(message)), Some(rights)) => {
                self.take_call(connection, message, rights)
            }
            (Ok(Received::NothingYet), _) => self.connections.keep(connection),
            (Ok(Received::TooLong), _) => {
                let fault = fault!(Invalid, "the message is over {MAX_MESSAGE} bytes");
                let answer = Answer::invalid(fault.cure("end each message with a NUL"));
                self.turn_away(connection, answer);
            }
            (Err(_), _) => (),
        }
    }

    /// A ping, such as the one from `status`, asks for nothing, so it is not logged or counted.
    fn deny(&self, mut connection: Connection, denial: Answer) {
        match connection.receive() {
            Ok(Received::Message(message)) if *message == ARE_YOU_THERE => {
                let _ = connection.send(denial.encode());
            }
            _ => self.turn_away(connection, denial),
        }
    }

    /// Gives an application one last answer, and hangs up.
    fn turn_away(&self, mut connection: Connection, answer: Answer) {
        let answered = Answered::from(answer);
        self.applications.record(&connection, &answered);
        let _ = connection.send(answered.message);
    }

    fn take_login(&mut self, connection: Connection, message: Bytes) {
        if let Some(why) = &self.unfit {
            return self.connections.answer(connection, Reply::from(why.clone()).encode());
        }
        self.unanswered.push((connection.active, Arc::downgrade(&connection.socket)));
        self.logins.admit(Login { connection, message });
    }

    fn take_call(&self, connection: Connection, message: Bytes, rights: Rights) {
        if let Some(why) = &self.unfit {
            self.connections.answer(connection, Answer::from(why.clone()).encode());
        } else if *message == ARE_YOU_THERE {
            self.connections.answer(connection, Answer::Info.encode());
        } else {
            self.applications.admit(Call { connection, message, rights });
        }
    }

    /// Tells the waiting logins that the service is alive, since the module gives up on silence.
    fn reassure(&mut self) {
        self.unanswered.retain(|(arrived, socket)| {
            let Some(socket) = socket.upgrade() else { return false };
            if arrived.elapsed() >= TICK {
                let _ = socket.write(&Reply::Waiting.encode());
            }
            arrived.elapsed() < LONGEST_WAIT
        });
    }
}
