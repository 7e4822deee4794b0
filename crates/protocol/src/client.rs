//! Asking the helper or `yescryptd`, for the module and for the tool. The setuid program does not
//! ask for this feature, and links none of it.

use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType, UnixAddr, sockopt};
use nix::sys::time::TimeVal;

use crate::frame::{Body, MAX_FRAME, Malformed, REPLY, REQUEST, header};
use crate::reader::Frame;
use crate::reply::{AccountState, Ageing, MAX_TEXT, Reply};
use crate::request::{ABSENT, Action, Change, Request, View};

/// Where `yescryptd` listens.
pub const SOCKET: &str = "/run/yescrypt/socket";

/// The folder of `yescrypt-helper` and `yescryptd`, fixed at build time.
pub const LIBEXECDIR: &str = match option_env!("YESCRYPT_LIBEXECDIR") {
    Some(folder) => folder,
    None => "/usr/libexec",
};

/// The bounds, in microseconds, of the latency histogram in `yescryptd`'s statistics.
pub const LATENCY_BOUNDS: [u64; 10] =
    [1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000, 5_000_000];

/// How long the helper may be silent. It says when it is merely busy.
pub const HELPER_PATIENCE: Duration = Duration::from_secs(30);
/// The same for `yescryptd`.
const SERVICE_PATIENCE: Duration = Duration::from_millis(2500);

/// Asks `yescryptd`, if root serves its socket. A silent service gives the error `TimedOut`.
pub fn ask_service(request: &Request<'_>) -> io::Result<Reply> {
    let socket =
        socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
    // This bounds the wait for a full backlog.
    socket::setsockopt(&socket, sockopt::SendTimeout, &TimeVal::new(0, 400_000))?;
    match socket::connect(socket.as_raw_fd(), &UnixAddr::new(SOCKET)?) {
        Err(nix::Error::EAGAIN) => return Err(ErrorKind::TimedOut.into()),
        connected => connected?,
    }
    let server = socket::getsockopt(&socket, sockopt::PeerCredentials)?;
    if server.uid() != 0 {
        return Err(io::Error::other("root does not serve the socket"));
    }
    exchange(&socket.into(), request, SERVICE_PATIENCE)
}

/// Sends the request and waits for the final reply. The other side may be silent for `patience`.
pub fn exchange(
    socket: &UnixStream,
    request: &Request<'_>,
    patience: Duration,
) -> io::Result<Reply> {
    let (head, [first, second]) = request.encode();
    let parts = [&head, first, second].map(IoSlice::new);
    let flags = MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT;
    // A request always fits in the socket's buffer. If the other side is gone already, the
    // reason may be waiting to be read.
    let _ = socket::sendmsg::<()>(socket.as_raw_fd(), &parts, &[], flags, None);
    receive_reply(socket, patience)
}

/// The next reply but for [`Reply::Waiting`]. The other side may be silent for `patience`.
pub fn receive_reply(socket: &UnixStream, patience: Duration) -> io::Result<Reply> {
    loop {
        let mut frame = Frame::new(vec![0; MAX_FRAME]);
        frame.read_within(socket, patience)?;
        let reply = Reply::decode(frame.bytes())?;
        if reply != Reply::Waiting {
            return Ok(reply);
        }
    }
}

impl View {
    pub fn here() -> Self {
        let identity = |path: &str| std::fs::metadata(path).map_or([0; 2], |m| [m.dev(), m.ino()]);
        let words = ["/etc/passwd", "/etc/shadow"].map(identity);
        Self(std::array::from_fn(|i| words[i / 16][i / 8 % 2].to_le_bytes()[i % 8]))
    }
}

impl<'a> Request<'a> {
    /// The message as a head and up to two passwords, to be sent in that order.
    ///
    /// A field over its limit gives a message that [`Self::decode`] refuses, never a shorter field.
    pub fn encode(&self) -> (Vec<u8>, [&'a [u8]; 2]) {
        let length = |field: Option<&[u8]>| {
            field
                .map_or(ABSENT, |bytes| bytes.len().min(usize::from(ABSENT) - 1) as u16)
                .to_le_bytes()
        };
        let mut body = [&self.view.0[..], &length(Some(self.user)), self.user].concat();
        let (kind, secrets) = match self.action {
            Action::State => (1, [None; 2]),
            Action::LocalState => (2, [None; 2]),
            Action::Verify { password, allow_empty } => {
                body.push(allow_empty.into());
                body.extend(length(password));
                (3, [password, None])
            }
            Action::Change(Change { old, new, cost, remember, to_shadow }) => {
                body.extend([to_shadow.into(), cost.unwrap_or(0)]);
                body.extend(remember.unwrap_or(ABSENT).to_le_bytes());
                body.extend([length(old), length(Some(new))].concat());
                (4, [old, Some(new)])
            }
            Action::Statistics => (5, [None; 2]),
            Action::Probe => (6, [None; 2]),
        };
        let secrets = secrets.map(Option::unwrap_or_default);
        let total = body.len() + secrets[0].len() + secrets[1].len();
        ([header(REQUEST, kind, total.min(ABSENT.into())), body].concat(), secrets)
    }
}

impl Reply {
    pub fn decode(frame: &[u8]) -> Result<Self, Malformed> {
        let (kind, mut body) = Body::open(REPLY, frame)?;
        let reply = match kind {
            1 => Self::Waiting,
            2 => Self::Match { rehash_due: body.flag()? },
            3 => Self::Mismatch,
            4 => Self::UnknownUser,
            5 => Self::State(AccountState::decode(&mut body)?),
            6 => Self::NoShadow(text(&mut body)?),
            7 => Self::Denied,
            8 => Self::Unavailable(text(&mut body)?),
            9 => Self::Overloaded,
            10 => Self::OtherFiles,
            11 => Self::Changed,
            12 => Self::Reused,
            13 => Self::NoHistory(text(&mut body)?),
            14 => Self::LockBusy,
            15 => Self::Statistics(text(&mut body)?),
            _ => return Err(Malformed("unknown kind of reply")),
        };
        body.finish(reply)
    }
}

impl AccountState {
    fn decode(body: &mut Body<'_>) -> Result<Self, Malformed> {
        let (empty, too_young) = (body.flag()?, body.flag()?);
        let ageing = match (body.array()?, u32::from_le_bytes(body.array()?)) {
            ([0], 0) => Ageing::Valid,
            ([1], days) => Ageing::ExpiresIn(days),
            ([2], 0) => Ageing::ChangeForced,
            ([3], 0) => Ageing::PasswordExpired,
            ([4], 0) => Ageing::Inactive,
            ([5], 0) => Ageing::AccountExpired,
            ([6], 0) => Ageing::ChangedInFuture,
            _ => return Err(Malformed("unknown state of ageing")),
        };
        Ok(Self { empty, too_young, ageing })
    }
}

fn text(body: &mut Body<'_>) -> Result<String, Malformed> {
    let text = str::from_utf8(body.take(body.0.len())?).ok();
    let clean = text.filter(|text| text.len() <= MAX_TEXT && !text.contains(char::is_control));
    clean.map(str::to_owned).ok_or(Malformed("the text is not one line of UTF-8"))
}
