//! Running a test inside a throw-away host: the test binary starts itself again in there.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{OnceLock, RwLock};
use std::time::{Duration, UNIX_EPOCH};

const INSIDE: &str = "YESCRYPT_TEST_HOST";

/// Which hosts a test runs on.
#[derive(Clone, Copy)]
pub struct Hosts {
    suites: &'static [&'static str],
    /// Which kind of root `root.sh` is asked for, if not the usual one.
    kind: Option<&'static str>,
    huge_pages: bool,
    cgroups: bool,
    installed: bool,
}

/// A new Debian 12 host with the product installed.
pub const DEBIAN_12: Hosts =
    Hosts { suites: &["bookworm"], kind: None, huge_pages: false, cgroups: false, installed: true };
/// That, and then a Debian 13 one.
pub const BOTH_DEBIANS: Hosts = Hosts { suites: &["bookworm", "trixie"], ..DEBIAN_12 };
/// A Debian 13 host with more programs that use PAM, systemd-homed and authselect.
pub const SERVERS: Hosts = Hosts { suites: &["trixie"], kind: Some("servers"), ..DEBIAN_12 };
/// A Debian 13 host with Dovecot 2.4, nginx, Apache, slapd, pam_ldap, bubblewrap, PHP and Python.
pub const APPLICATIONS: Hosts = Hosts { kind: Some("applications"), ..SERVERS };
/// Both Debians, with servers that can be set to read shadow by themselves.
pub const READERS: Hosts = Hosts { kind: Some("readers"), ..BOTH_DEBIANS };
/// A Debian 13 host with PostgreSQL, MariaDB, SQLite and slapd.
pub const DATABASES: Hosts = Hosts { kind: Some("databases"), ..SERVERS };
/// A Debian 13 host with Django, WordPress, their databases, Dovecot and slapd.
pub const WEB: Hosts = Hosts { kind: Some("web"), ..SERVERS };

/// Whether this process is in a throw-away host.
pub fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

/// The Debian release of the host that we are in.
pub fn suite() -> String {
    env::var(INSIDE).expect("this changes accounts, so it runs only inside a throw-away host")
}

fn script(name: &str) -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../harness").join(name))
}

fn path_from(script: &mut Command) -> String {
    let output = script.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{script:?} failed; `make test` prepares what the tests need");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Ageing counts days in UTC, so the day must not change under a test.
fn avoid_midnight() {
    const DAY: u64 = 24 * 60 * 60;
    let left = DAY - UNIX_EPOCH.elapsed().unwrap().as_secs() % DAY;
    if left < 120 {
        std::thread::sleep(Duration::from_secs(left));
    }
}

impl Hosts {
    /// The same, able to add to the real machine's huge pages. No other test runs meanwhile.
    pub const fn with_huge_pages(self) -> Self {
        Self { huge_pages: true, ..self }
    }

    /// The same, able to make cgroups on the real machine.
    pub const fn with_cgroups(self) -> Self {
        Self { cgroups: true, ..self }
    }

    /// The same, with the product not installed.
    pub const fn bare(self) -> Self {
        Self { installed: false, ..self }
    }

    /// For each host, a command that runs this program there. `files` go to /opt/tests too.
    pub fn commands(self, files: &[PathBuf]) -> impl Iterator<Item = (&'static str, Command)> {
        static STAGE: OnceLock<String> = OnceLock::new();
        self.suites.iter().map(move |&suite| {
            let mut layers = path_from(script("root.sh").arg(suite).args(self.kind));
            if self.installed {
                layers = format!(
                    "{}:{layers}",
                    STAGE.get_or_init(|| path_from(&mut script("stage.sh")))
                );
            }
            let (mut command, program) = (script("start.sh"), env::current_exe().unwrap());
            for file in files.iter().chain([&program]) {
                command.arg("--with").arg(file);
            }
            command.args(self.huge_pages.then_some("--huge-pages"));
            command.args(self.cgroups.then_some("--cgroups")).arg(layers);
            // Only the benchmarks are built with optimisation.
            let is_long = env::var_os("YESCRYPT_MODEL").is_some() || !cfg!(debug_assertions);
            let limit = if is_long { "4h" } else { "900" };
            command.args(["env", &format!("{INSIDE}={suite}"), "timeout", "--foreground", limit]);
            for name in ["YESCRYPT_SLOW", "YESCRYPT_MODEL", "YESCRYPT_ROWS"] {
                command.args(
                    env::var(name)
                        .iter()
                        .flat_map(|value| ["env".into(), format!("{name}={value}")]),
                );
            }
            command.arg(Path::new("/opt/tests").join(program.file_name().unwrap()));
            (suite, command)
        })
    }

    /// Runs `body` on each host. It must be a closure that stands directly in a test function.
    pub fn run<Body: FnOnce()>(self, body: Body) {
        if is_inside() {
            crate::log::start();
            return body();
        }
        let path = std::any::type_name::<Body>().trim_end_matches("::{{closure}}");
        let (_crate, name) = path.split_once("::").unwrap();
        // The test binary is in target/debug/deps. `make test` leaves special builds in for-tests.
        let program = env::current_exe().unwrap();
        let extras = program.with_file_name("../../for-tests").read_dir().expect("run `make test`");
        let extras = extras.map(|entry| entry.unwrap().path());
        let files: Vec<_> = extras.chain([program.with_file_name("../pam-driver")]).collect();

        // There is one pool of huge pages, and any host's ROM may take what another host added.
        static POOL: RwLock<()> = RwLock::new(());
        let _alone = self.huge_pages.then(|| POOL.write());
        let _shared = (!self.huge_pages).then(|| POOL.read());

        let mut passed = true;
        for (suite, mut host) in self.commands(&files) {
            avoid_midnight();
            let output = host.args(["--exact", name, "--nocapture"]).output().unwrap();
            let text =
                String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
            passed &= output.status.success() && text.contains(" 1 passed");
            println!("on {suite}:\n{text}");
        }
        assert!(passed, "it failed inside a host");
    }
}
