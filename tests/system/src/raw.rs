//! Talking to the helper directly, as a caller who goes round PAM would.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use yescrypt_protocol::{Action, Change, Reply, Request, View, receive_reply};

use crate::shell::HELPER;

/// A whole request.
pub fn request(user: &str, action: Action<'_>) -> Vec<u8> {
    let (head, [first, second]) =
        Request { view: View::here(), user: user.as_bytes(), action }.encode();
    [&head, first, second].concat()
}

/// A request to check a password.
pub fn verify(user: &str, password: &str) -> Vec<u8> {
    request(user, Action::Verify { password: Some(password.as_bytes()), allow_empty: false })
}

/// A request to change a password, as its owner if `old` is given.
pub fn change(user: &str, old: Option<&str>, new: &str) -> Vec<u8> {
    let (old, new) = (old.map(str::as_bytes), new.as_bytes());
    request(user, Action::Change(Change { old, new, cost: None, remember: None, to_shadow: false }))
}

/// The reply to a right password.
pub const MATCH: Option<Reply> = Some(Reply::Match { rehash_due: false });

/// A shell prefix that runs a program as an ordinary user.
pub fn as_user(uid: u32) -> String {
    format!("exec setpriv --reuid={uid} --regid={uid} --clear-groups")
}

/// The next reply but for [`Reply::Waiting`], or `None` if the other side hangs up.
pub fn next_reply(socket: &UnixStream) -> Option<Reply> {
    match receive_reply(socket, Duration::from_secs(600)) {
        Ok(reply) => Some(reply),
        Err(error) => {
            assert!(error.to_string().contains("it ended"), "nothing but replies: {error}");
            None
        }
    }
}

/// A running helper, whose socket this process made as root.
pub struct Helper {
    /// Our end.
    pub socket: UnixStream,
    /// The process.
    pub child: Child,
}

impl Helper {
    /// Starts the helper after a shell prefix that ends in `exec` or another launcher.
    pub fn start(prefix: &str) -> Self {
        let (socket, theirs) = UnixStream::pair().unwrap();
        let mut shell = Command::new("bash");
        shell.args(["-ec", &format!("{prefix} {HELPER}")]).stdin(OwnedFd::from(theirs));
        Self { socket, child: shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap() }
    }

    /// Sends bytes, which the helper is free not to read.
    pub fn send(self, bytes: &[u8]) -> Self {
        let _ = (&self.socket).write_all(bytes);
        self
    }

    /// Gives the reply and waits for the exit. The helper must print nothing.
    #[track_caller]
    pub fn finish(self) -> Option<Reply> {
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
        let reply = next_reply(&self.socket);
        let output = self.child.wait_with_output().unwrap();
        let printed =
            String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        // The loader runs before the helper does, and complains of what it is denied.
        assert!(
            printed.is_empty() || printed.contains("error while loading"),
            "it printed: {printed}"
        );
        reply
    }
}

/// One request to a new helper.
#[track_caller]
pub fn ask(prefix: &str, request: &[u8]) -> Option<Reply> {
    Helper::start(prefix).send(request).finish()
}

/// Connects to `yescryptd` as `uid`, from a thread that has taken that identity.
#[allow(unsafe_code)]
pub fn connect_as(uid: u32) -> UnixStream {
    let connect = move || {
        // SAFETY: the raw calls take integers, and change only this thread, which then ends.
        unsafe {
            libc::syscall(libc::SYS_setgroups, 0, 0);
            libc::syscall(libc::SYS_setresgid, uid, uid, uid);
            libc::syscall(libc::SYS_setresuid, uid, uid, uid);
        }
        UnixStream::connect(yescrypt_protocol::SOCKET).unwrap()
    };
    std::thread::spawn(connect).join().unwrap()
}

/// Sends a request to `yescryptd` as `uid`, and gives the socket for the reply.
pub fn post(uid: u32, request: &[u8]) -> UnixStream {
    let mut socket = connect_as(uid);
    let _ = socket.write_all(request);
    socket
}
