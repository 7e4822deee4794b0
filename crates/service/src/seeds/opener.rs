//! The one process outside the fence. It opens keys, recipes, checksums and settings, and no more.
//!
//! A request is a path, with a socket for the reply. So threads and new sandboxes can all ask
//! through one socket. The reply is the open file, or an error number.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recvmsg,
    sendmsg, socketpair,
};
use yescrypt_core::accounts::groups::GROUP;
use yescrypt_core::files;
use yescrypt_core::policy::config;
use yescrypt_core::secrets::{FOLDER, FileKind, pages, sealed};

use crate::children::{self, OPENER};

const PATIENCE: Duration = Duration::from_secs(2);

/// The opener that this process turns to.
static INSTALLED: RwLock<Option<Opener>> = RwLock::new(None);

/// The folders that hold seeds.
pub const SECRET: [&str; 2] = [FOLDER, sealed::MEMORY];

/// Where a path leads, if it exists.
pub fn resolved(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().into())
}

/// Whether a file is one of those that a check needs from behind the fence.
pub fn may_open(path: &Path) -> bool {
    // Settings may be links to anywhere, except to a seed.
    let is_setting =
        [config::PATH, GROUP, "/etc/login.defs"].iter().any(|it| path == Path::new(it));
    if is_setting || path.parent() == Some(Path::new(config::DROP_INS)) {
        return !SECRET.iter().any(|folder| resolved(path).starts_with(resolved(folder)));
    }
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    match path.parent().and_then(Path::to_str) {
        Some(FOLDER) => [FileKind::Key, FileKind::Rom].iter().any(|it| name.ends_with(it.suffix())),
        Some(sealed::MEMORY) => name.starts_with("key-"),
        Some(pages::FOLDER) => name.ends_with(".sums"),
        _ => false,
    }
}

/// The asking end of the opener's socket.
pub struct Opener(OwnedFd);

impl Opener {
    /// Starts the process, which ends when the last copy of this socket is closed.
    pub fn start() -> io::Result<(Self, Child)> {
        let flags = SockFlag::SOCK_CLOEXEC;
        let (ours, theirs) = socketpair(AddressFamily::Unix, SockType::SeqPacket, None, flags)?;
        Ok((Self(ours), children::command(OPENER).stdin(theirs).spawn()?))
    }

    /// The socket that a sandbox was given as its standard output.
    pub fn inherited() -> io::Result<Self> {
        io::stdout().as_fd().try_clone_to_owned().map(Self)
    }

    pub fn share(&self) -> io::Result<OwnedFd> {
        self.0.try_clone()
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.share().map(Self)
    }

    /// From now on, this process asks the opener for each file that it is denied.
    pub fn install(self) {
        *INSTALLED.write().unwrap_or_else(PoisonError::into_inner) = Some(self);
        let _ = files::WHEN_DENIED.set(|path| {
            match &*INSTALLED.read().unwrap_or_else(PoisonError::into_inner) {
                Some(opener) => opener.open(path),
                None => Err(ErrorKind::PermissionDenied.into()),
            }
        });
    }

    pub fn uninstall() {
        *INSTALLED.write().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        send(self.0.as_fd(), path.as_os_str().as_bytes(), Some(theirs.as_fd()))?;
        drop(theirs);
        let mut errno = [0; 4];
        match receive(ours.as_fd(), &mut errno)? {
            (_, Some(file)) => Ok(file.into()),
            (0, None) => Err(io::Error::other("the opener has not answered")),
            (_, None) => Err(io::Error::from_raw_os_error(i32::from_le_bytes(errno))),
        }
    }
}

/// The process itself. Its standard input is the socket.
pub fn run() -> io::Result<()> {
    let mut path = [0; libc::PATH_MAX as usize];
    loop {
        let (length, reply) = receive(io::stdin().as_fd(), &mut path)?;
        let Some(reply) = reply else { return Ok(()) };
        let path = Path::new(OsStr::from_bytes(&path[..length]));
        let opened = if may_open(path) {
            OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
        } else {
            Err(io::Error::from_raw_os_error(libc::EACCES))
        };
        let errno = opened.as_ref().err().and_then(io::Error::raw_os_error).unwrap_or(libc::EIO);
        let _ = send(reply.as_fd(), &errno.to_le_bytes(), opened.as_ref().ok().map(File::as_fd));
    }
}

fn send(socket: BorrowedFd<'_>, bytes: &[u8], file: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let files = Vec::from_iter(file.map(|file| file.as_raw_fd()));
    let (bytes, control) = ([IoSlice::new(bytes)], [ControlMessage::ScmRights(&files)]);
    sendmsg::<()>(socket.as_raw_fd(), &bytes, &control, MsgFlags::MSG_DONTWAIT, None)?;
    Ok(())
}

fn receive(socket: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let (mut slices, mut control) = ([IoSliceMut::new(buffer)], nix::cmsg_space!(RawFd));
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut slices, Some(&mut control), flags)?;
    let mut file = None;
    if let Some(ControlMessageOwned::ScmRights(descriptors)) = message.cmsgs()?.next() {
        for descriptor in descriptors {
            // SAFETY: the kernel has just made this descriptor, and nothing else knows of it.
            file = Some(unsafe { OwnedFd::from_raw_fd(descriptor) });
        }
    }
    Ok((message.bytes, file))
}
