//! A client's socket, on which no operation blocks, whatever the client does.
//!
//! A client can pass a descriptor along with its bytes. The thread that reads those bytes, or
//! closes the socket while they are unread, has to close that descriptor. The client can make that
//! take hours. So this module looks at bytes before it takes them.

use std::io::{self, ErrorKind, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Barrier};
use std::thread;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, getsockopt, recvmsg, setsockopt, sockopt};
use yescrypt_core::requests::caller::Caller;
use yescrypt_core::sys::checked;
use zeroize::Zeroizing;

/// It holds its stream until it is dropped.
pub struct Socket(Option<UnixStream>);

/// What one read gave.
pub struct Piece {
    /// Zero at the end of the stream.
    pub length: usize,
    /// The real uid of the process that sent it, as the kernel recorded it.
    pub real_uid: Option<u32>,
}

impl Socket {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        // Under systemd, the first client connects before the listener has this option.
        setsockopt(&stream, sockopt::PassCred, &true)?;
        // Otherwise a read would discard an urgent byte, with its descriptors, unseen.
        setsockopt(&stream, sockopt::OobInline, &true)?;
        Ok(Self(Some(stream)))
    }

    fn stream(&self) -> &UnixStream {
        self.0.as_ref().expect("only `drop` takes the stream")
    }

    /// Reads what has come. If descriptors came with it, that is an error, and nothing is read.
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<Piece> {
        // The sender's ids fill this, so the kernel reports any descriptor as not fitting.
        let mut control = nix::cmsg_space!(libc::ucred);
        let (fd, mut slices) = (self.stream().as_raw_fd(), [IoSliceMut::new(buffer)]);
        let peeked = recvmsg::<()>(fd, &mut slices, Some(&mut control), MsgFlags::MSG_PEEK)?;
        let length = peeked.bytes;
        let real_uid = match peeked.cmsgs()?.next() {
            Some(ControlMessageOwned::ScmCredentials(sender)) => Some(sender.uid()),
            _ => None,
        };
        self.stream().read_exact(&mut buffer[..length])?;
        Ok(Piece { length, real_uid })
    }

    /// Sends as much as the socket takes now, and gives that count.
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        match self.stream().write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
            written => written,
        }
    }

    pub fn has_hung_up(&self) -> bool {
        poll(&mut [PollFd::new(self.as_fd(), PollFlags::empty())], 0u16) == Ok(1)
    }

    /// The effective ids that the client had when it connected.
    pub fn caller(&self) -> io::Result<Caller> {
        let peer = getsockopt(self, sockopt::PeerCredentials)?;
        let mut groups = vec![0u32; 64];
        loop {
            let mut bytes = size_of_val(&groups[..]) as libc::socklen_t;
            let (fd, start) = (self.stream().as_raw_fd(), groups.as_mut_ptr().cast());
            // SAFETY: `groups` has `bytes` writable bytes.
            let status = checked(unsafe {
                libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERGROUPS, start, &mut bytes)
            });
            groups.resize(bytes as usize / size_of::<u32>(), 0);
            match status {
                Ok(_) => break,
                Err(error) if error.raw_os_error() == Some(libc::ERANGE) => (),
                Err(error) => return Err(error),
            }
        }
        groups.push(peer.gid());
        Ok(Caller { uid: peer.uid(), groups })
    }

    /// Throws away all that is unread, and says whether it could.
    fn drain(&self) -> bool {
        let _ = self.stream().shutdown(Shutdown::Read);
        let mut unread = Zeroizing::new([0; 1024]);
        loop {
            match self.read(&mut *unread) {
                Ok(Piece { length: 0, .. }) => return true,
                Ok(_) => (),
                Err(error) => return error.kind() == ErrorKind::ConnectionReset,
            }
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream().as_fd()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if !self.drain() {
            close_by_exiting(self.0.take());
        }
    }
}

/// Leaves the last copy of the stream to a thread that exits. The kernel then closes the passed
/// descriptors in that thread, and does not let a socket among them linger.
fn close_by_exiting(stream: Option<UnixStream>) {
    let step = Arc::new(Barrier::new(2));
    let same_step = step.clone();
    let closer = thread::Builder::new().spawn(move || {
        let _ = unshare(CloneFlags::CLONE_FILES);
        same_step.wait();
        same_step.wait();
    });
    if closer.is_ok() {
        step.wait();
        drop(stream);
        step.wait();
    }
}
