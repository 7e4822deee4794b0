//! Getting an answer: from `yescryptd` where it can give one, and otherwise from the helper.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use libc::LOG_ERR;
use nix::unistd::geteuid;
use yescrypt_protocol::client::{self, HELPER_PATIENCE, exchange};
use yescrypt_protocol::{Action, LIBEXECDIR, MAX_NAME, Reply, Request, View};

use crate::helper::Helper;
use crate::libpam::{Data, Pam};

/// How long a helper may take to exit after a match, since it may rehash first.
const REHASH_PATIENCE: Duration = Duration::from_secs(5);

/// The asker of one PAM call's questions.
#[derive(Default)]
pub struct Client {
    /// A helper that has told an account's state, and will serve one more request.
    waiting: Option<Helper>,
    /// The time that this call's questions have taken.
    spent: Duration,
}

impl Client {
    pub fn ask(&mut self, pam: &Pam<'_>, user: &[u8], action: Action<'_>) -> Reply {
        if user.len() > MAX_NAME {
            return Reply::UnknownUser;
        }
        let mut request = Request { view: View::default(), user, action };
        let start = Instant::now();
        let served =
            if let Action::Change(_) = action { None } else { ask_service(pam, &mut request) };
        let refused = matches!(served, Some(Reply::Mismatch | Reply::UnknownUser));
        let refused_in = (refused && !is_about_state(&request)).then(|| start.elapsed());
        let reply = self.conclude(pam, &request, served);
        self.spent += start.elapsed();
        // The service refuses at one deadline, but an unknown name has cost us look-ups besides.
        if let Some(time) = refused_in {
            std::thread::sleep((time + time / 6).saturating_sub(self.spent));
        }
        reply
    }

    /// The answer, given what the service said.
    fn conclude(&mut self, pam: &Pam<'_>, request: &Request<'_>, served: Option<Reply>) -> Reply {
        match served {
            None => self.ask_helper(request),
            Some(reply @ Reply::Match { rehash_due: true }) if geteuid().is_root() => {
                // Only the helper writes. The login stands whatever becomes of this.
                self.ask_helper(request);
                reply
            }
            // It takes no hash, and a flood of passwords must not stop logins that use none.
            Some(Reply::Overloaded) if is_about_state(request) => self.ask_helper(request),
            // The service's sandbox may keep an NSS module from its server.
            Some(Reply::UnknownUser) if pam.uid_of(request.user).is_some() => {
                self.ask_helper(request)
            }
            // The helper may do better. If not, the service's reason is the more telling.
            Some(refusal @ (Reply::Denied | Reply::NoShadow(_) | Reply::Unavailable(_))) => {
                match self.ask_helper(request) {
                    Reply::Denied | Reply::NoShadow(_) | Reply::Unavailable(_) => refusal,
                    reply => reply,
                }
            }
            Some(reply) => reply,
        }
    }

    fn ask_helper(&mut self, request: &Request<'_>) -> Reply {
        let program = format!("{LIBEXECDIR}/yescrypt-helper");
        let failed = |what: &str, error: io::Error| {
            Reply::Unavailable(format!("{what} {program}: {error}; see `yescryptctl status`"))
        };
        let waiting = self.waiting.take().filter(Helper::is_waiting);
        let first = waiting.is_none();
        let mut helper = match waiting.map_or_else(|| Helper::start(&program), Ok) {
            Ok(helper) => helper,
            Err(error) => return failed("cannot start", error),
        };
        match exchange(&helper.socket, request, HELPER_PATIENCE) {
            Ok(reply) => {
                if let Reply::Match { .. } = reply {
                    helper.exit_patience = REHASH_PATIENCE;
                }
                if first && is_about_state(request) {
                    self.waiting = Some(helper);
                }
                reply
            }
            Err(error) => failed("no answer from", error),
        }
    }
}

fn is_about_state(request: &Request<'_>) -> bool {
    matches!(request.action, Action::State | Action::LocalState)
}

/// Kept with the handle, so that a frozen service costs a transaction only one wait.
#[derive(Clone, Copy)]
struct ServiceIsSilent;

impl Data for ServiceIsSilent {
    const PREFIX: &'static str = "pam_yescrypt silent service";
}

/// `None` unless root serves the socket, sees our account files, and answers.
fn ask_service(pam: &Pam<'_>, request: &mut Request<'_>) -> Option<Reply> {
    if pam.recall::<ServiceIsSilent>(b"").is_some() {
        return None;
    }
    loop {
        request.view = View::here();
        match client::ask_service(request) {
            // A file was replaced between our look and the service's.
            Ok(Reply::OtherFiles) if request.view != View::here() => (),
            Ok(Reply::OtherFiles) => return None,
            Ok(reply) => return Some(reply),
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                let cure = "run `systemctl restart yescryptd`";
                pam.log(
                    LOG_ERR,
                    format_args!("yescryptd does not answer, so the helper serves; {cure}"),
                );
                let _ = pam.keep(b"", ServiceIsSilent);
                return None;
            }
            Err(_) => return None,
        }
    }
}
