//! The other processes on this machine, as /proc shows them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::folders;

pub struct Process {
    pub pid: u32,
}

pub fn all() -> impl Iterator<Item = Process> {
    let pids = folders::list("/proc").filter_map(|path| path.file_name()?.to_str()?.parse().ok());
    pids.map(|pid| Process { pid })
}

/// The yescryptctl that holds the lock on a file, if it can be seen from here.
pub fn holder_of(locked: &Path) -> Option<Process> {
    let locked = locked.canonicalize().ok()?;
    all().find(|process| process.read("comm") == "yescryptctl\n" && process.holds(&locked))
}

impl Process {
    fn path(&self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.pid).into()
    }

    /// One of its files in /proc, which is empty once it has ended.
    pub fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(file)).unwrap_or_default()).into()
    }

    /// The name of its executable. Its own idea of its name is its caller's to choose.
    pub fn program(&self) -> Option<String> {
        let path = fs::read_link(self.path("exe")).ok()?;
        Some(path.file_name()?.to_string_lossy().replace(" (deleted)", ""))
    }

    pub fn command_line(&self) -> String {
        self.read("cmdline").trim_end_matches('\0').replace('\0', " ")
    }

    pub fn real_uid(&self) -> Option<u64> {
        yescrypt_machine::field(&self.read("status"), "Uid")
    }

    /// Whether it uses this host's accounts. A container's processes have another /etc.
    pub fn shares_our_accounts(&self) -> bool {
        let identity = |path: PathBuf| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok();
        identity(self.path("root/etc")) == identity("/etc".into())
    }

    fn holds(&self, locked: &Path) -> bool {
        let is_open = |fd: &PathBuf| fs::read_link(fd).is_ok_and(|path| path == locked);
        folders::list(self.path("fd")).filter(is_open).any(|fd| {
            let number = fd.file_name().unwrap_or_default().display();
            self.read(&format!("fdinfo/{number}")).contains(" WRITE ")
        })
    }

    /// Whether a signal has stopped it, or its cgroup is frozen.
    pub fn is_stopped(&self) -> bool {
        let cgroups = self.read("cgroup");
        let cgroup = cgroups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("");
        let events = fs::read_to_string(format!("/sys/fs/cgroup{cgroup}/cgroup.events"));
        self.read("status").contains("State:\tT") || events.is_ok_and(|it| it.contains("frozen 1"))
    }
}
