//! Where the time of a login goes. Each part is timed alone, or as the difference of two runs.

use std::hint::black_box;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use system_tests::raw;
use system_tests::shell::{HELPER, PASSWORD};
use yescrypt_benches::{in_turns, median, seconds};
use yescrypt_protocol::Action;
use yescrypt_rom::{Hasher, Memory, Setting};

use crate::calls::{STOCK, login};

/// The seconds from the start of a program to its end, with `request` on its socket.
fn life_of(program: &str, request: &[u8]) -> f64 {
    let (mut ours, theirs) = UnixStream::pair().expect("a socket");
    ours.write_all(request).and_then(|()| ours.shutdown(std::net::Shutdown::Write)).expect("room");
    let mut command = Command::new(program);
    command.env_clear().stdin(OwnedFd::from(theirs));
    seconds(|| assert!(command.status().is_ok_and(|status| status.success())))
}

pub fn run() {
    let setting: Setting = STOCK.parse().expect("it is valid");
    let (state, verify) = (raw::request("stock", Action::State), raw::verify("stock", PASSWORD));
    let hash = |hasher: &mut Hasher| assert!(hasher.hash(b"", &setting, None, None).is_ok());
    let mut hasher = Hasher::new();
    let mut wiping = || {
        let mut memory = Memory::new(16 << 20).expect("16 MiB");
        black_box(&mut memory[..]).chunks_mut(64).for_each(|line| line[0] = 1);
        seconds(|| drop(memory))
    };
    let times = in_turns(
        200,
        &mut [
            &mut || life_of("/bin/true", b""),
            &mut || life_of(HELPER, b""),
            &mut || life_of(HELPER, &state),
            &mut || life_of(HELPER, &verify),
            &mut || seconds(|| hash(&mut Hasher::new())),
            &mut || seconds(|| hash(&mut hasher)),
            &mut wiping,
            &mut || login("ours-nullok", "stock"),
        ],
    );
    let [bare, idle, asked, checked, fresh, reused, wipe, whole] =
        std::array::from_fn(|index| median(&times[index]) * 1e3);
    println!("\nThe parts of a login through the helper, $y$j9T$, in ms");
    for (part, time) in [
        ("starting and ending any process", bare),
        ("the helper's libraries, and its start", idle - bare),
        ("the configuration, and NSS", asked - idle),
        ("the kernel's zeroing", fresh - reused),
        ("the hash", reused - wipe),
        ("wiping", wipe),
        ("the sandbox, and a new process's cold caches", checked - asked - fresh),
        ("libpam, the module, and the question for nullok", whole - checked),
        ("all", whole),
    ] {
        println!("  {part:<56} {time:>6.2}");
    }
}
