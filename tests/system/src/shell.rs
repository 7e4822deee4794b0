//! Commands, files and accounts inside a host.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use yescrypt_protocol::SOCKET;

use crate::host;

/// The setuid helper.
pub const HELPER: &str = "/usr/libexec/yescrypt-helper";
/// The configuration.
pub const CONF: &str = "/etc/security/yescrypt.conf";
/// The password of the accounts that [`add_user`] makes.
pub const PASSWORD: &str = "correct horse";

/// Runs a shell command, and gives its exit code and all that it printed.
pub fn attempt(command: &str) -> (i32, String) {
    host::suite();
    let output = Command::new("bash")
        .args(["-ec", &format!("exec 2>&1; {command}")])
        .stdin(Stdio::null())
        .output()
        .unwrap();
    (output.status.code().unwrap_or(-1), String::from_utf8_lossy(&output.stdout).trim_end().into())
}

/// Runs a shell command that must succeed.
#[track_caller]
pub fn sh(command: &str) -> String {
    let (code, output) = attempt(command);
    assert_eq!(code, 0, "{command}\n{output}\n{:#?}", crate::log::take());
    output
}

/// Runs a command that must exit with `code` and print all of `parts`.
#[track_caller]
pub fn expect(command: &str, code: i32, parts: &[&str]) -> String {
    let (actual, output) = attempt(command);
    assert!(
        actual == code && parts.iter().all(|part| output.contains(part)),
        "{command}\nwanted {code} and {parts:?}, got {actual}:\n{output}"
    );
    output
}

/// A file's text.
#[track_caller]
pub fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into()
}

/// Writes a file.
#[track_caller]
pub fn write(path: &str, contents: impl AsRef<[u8]>) {
    host::suite();
    fs::write(path, contents).unwrap();
}

/// Adds a line to a file.
pub fn append(path: &str, line: &str) {
    write(path, format!("{}{line}\n", read(path)));
}

/// The hash of `password` under a setting, or with `""` under the site's policy.
pub fn hash(setting: &str, password: &str) -> String {
    let setting = if setting.is_empty() { String::new() } else { format!("--setting '{setting}'") };
    sh(&format!("echo '{password}' | yescryptctl hash {setting}"))
}

/// A 1 MiB hash of [`PASSWORD`] with no ROM or key.
pub fn cheap_hash() -> String {
    hash("$y$j75$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD)
}

/// Adds an account with this hash field, and gives its uid.
pub fn add_account(name: &str, field: &str) -> u32 {
    sh(&format!("useradd -m -s /bin/sh {name}; usermod -p '{field}' {name}; id -u {name}"))
        .lines()
        .last()
        .unwrap()
        .parse()
        .unwrap()
}

/// Adds an account with [`PASSWORD`] under the site's policy, and gives its uid.
pub fn add_user(name: &str) -> u32 {
    add_account(name, &hash("", PASSWORD))
}

/// An account's hash field in shadow.
pub fn field(name: &str) -> String {
    let shadow = read("/etc/shadow");
    shadow
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split(':').next())
        .unwrap()
        .into()
}

/// Makes the service `test` use the module in all stacks, with these arguments.
pub fn stack(arguments: &str) {
    let rules = ["auth", "account", "password", "session"]
        .map(|stack| format!("{stack} required pam_yescrypt.so {arguments}\n"));
    write("/etc/pam.d/test", rules.concat());
}

/// A site with a small ROM, a key, cheap hashes, and the user `alice`. Gives her uid.
pub fn site() -> u32 {
    sh("yescryptctl rom create main --size 8M; yescryptctl key create main");
    write(CONF, "rom = main\nkey = main\nmemory = 1M\nrefusal_time = 0\n");
    stack("");
    add_user("alice")
}

/// Waits up to a minute for something to come true.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A program in the background, which is killed on drop.
pub struct Background(pub Child);

impl Background {
    /// Starts a shell command. It should end in `exec`, so that the pid is the program's.
    pub fn start(command: &str) -> Self {
        Self(Command::new("bash").args(["-ec", command]).stdin(Stdio::null()).spawn().unwrap())
    }

    /// Starts `yescryptd`, after some shell commands, and waits for its socket.
    pub fn service(before: &str) -> Self {
        let service = Self::start(&format!("{before}\nexec /usr/libexec/yescryptd"));
        wait_until("yescryptd listens", || UnixStream::connect(SOCKET).is_ok());
        wait_until("anyone may connect", || {
            fs::metadata(SOCKET).is_ok_and(|socket| socket.mode() & 0o002 != 0)
        });
        service
    }

    /// A file about the process in /proc.
    pub fn proc(&self, file: &str) -> String {
        format!("/proc/{}/{file}", self.0.id())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A memory cgroup below our own, which is removed on drop. It needs a host `with_cgroups`.
pub struct Cgroup(pub String);

impl Cgroup {
    /// Makes one with a limit such as `256M`.
    pub fn with_memory(limit: &str) -> Self {
        let make = format!(
            r#"own=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
            if [ -n "$own" ]; then folder=/sys/fs/cgroup/memory$own file=memory.limit_in_bytes
            else folder=/sys/fs/cgroup file=memory.max; fi
            group=$(mktemp -d "$folder/yescrypt-test.XXXXXX"); chmod 755 "$group"
            echo {limit} > "$group/$file"; echo "$group""#
        );
        Self(sh(&make))
    }

    /// A shell command that moves its shell in.
    pub fn enter(&self) -> String {
        format!("echo $$ > {}/cgroup.procs", self.0)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// Flips one bit of the loaded ROM that has the first SysV key.
pub fn flip_rom_bit(offset: u64) {
    sh(&format!(
        r#"perl -e '$id = shmget(0x7965730a, 0, 0); shmread($id, $b, {offset}, 1) or die;
           shmwrite($id, $b ^ "\4", {offset}, 1) or die'"#
    ));
}

/// Loses what a reboot loses, and runs what the boot would.
pub fn reboot() {
    sh("ipcrm --all=shm; umount --quiet /run/yescrypt-secrets || true; rm -rf /run/yescrypt*");
    attempt("systemctl is-enabled yescrypt-rom.service && yescryptctl rom load");
}

/// A host after `setup`, with cheap hashes, a password for root, and the user `alice`. The service
/// `test` has the shared stacks.
pub fn set_up() {
    write(CONF, "memory = 1M\nrefusal_time = 0\n");
    sh(&format!("usermod -p '{}' root; yescryptctl setup --rom-size 8M", cheap_hash()));
    write(
        "/etc/pam.d/test",
        "@include common-auth\n@include common-account\n@include common-password\n",
    );
    add_user("alice");
}
