//! Screen lockers that loaded pam_unix before the switch, and keep it until they end.

use nix::unistd::User;
use yescrypt_core::policy::config::Config;
use yescrypt_core::secrets::Secrets;
use yescrypt_core::{Fault, fault};
use yescrypt_protocol::Escaped;

use super::rule::Module;
use crate::accounts::survey;
use crate::system::running::{self, Process};

/// These hold pam_unix only to close a session, and never check a password again.
const SESSION_HOLDERS: &str =
    "atd cron login pkexec sshd sshd-session su sudo systemd systemd-executor vsftpd";

pub struct Locker {
    pub user: String,
    pub why: Fault,
    /// Whether its user's hash needs a ROM or key already.
    pub has_moved: bool,
}

pub fn all() -> Vec<Locker> {
    let config = Config::read();
    let ours = running::all().filter(Process::shares_our_accounts);
    ours.filter_map(|process| locker(&process, &config)).collect()
}

/// The lockers that still accept their users, and would stop doing so if those hashes moved.
pub fn waiting() -> Vec<Locker> {
    all().into_iter().filter(|locker| !locker.has_moved).collect()
}

fn locker(process: &Process, config: &Config) -> Option<Locker> {
    let (pid, name, uid) = (process.pid, process.program()?, process.real_uid()? as u32);
    // Root's processes are servers, and so are those of the other system accounts.
    if uid < 1000 || SESSION_HOLDERS.split(' ').any(|it| it == name) {
        return None;
    }
    let maps = process.read("maps");
    let holds = |module: Module| maps.contains(module.file());
    if !holds(Module::Unix) || holds(Module::Yescrypt) {
        return None;
    }
    let user = User::from_uid(uid.into()).ok()??.name;
    let name = Escaped(name.as_bytes());
    let why = fault!(
        Refused,
        "{name} (process {pid}) still holds pam_unix, so it refuses {} once that hash is protected",
        Escaped(user.as_bytes())
    );
    let cure = format!("have them unlock it first; or run `kill {pid}`, which unlocks the screen");
    let account = survey::survey_of(&Secrets::read(), |it| it == user.as_bytes()).ok()?.pop()?;
    let is_at_risk = account.hash.has_hash() && !config.is_portable(user.as_bytes());
    is_at_risk.then(|| Locker { user, why: why.cure(cure), has_moved: !account.hash.is_portable() })
}
