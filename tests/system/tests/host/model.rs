//! Random sequences of commands, logins, kills and reboots, against a model of who knows what.
//!
//! `YESCRYPT_MODEL=SEED:STEPS` picks the run.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use fastrand::Rng;
use serde_json::Value;
use yescrypt_core::policy::Policy;

use crate::prelude::*;
use crate::switching::{EXTRA, UPDATE};

const NAMES: [&str; 3] = ["main", "b", "c"];

#[derive(Clone, PartialEq)]
struct User {
    name: &'static str,
    password: String,
    lock: Option<&'static str>,
}

struct Model {
    random: Rng,
    users: Vec<User>,
    exports: usize,
    checked: Option<(String, Vec<User>)>,
    tpm: Tpm,
    /// The users as they were when /etc was last backed up.
    backup: Option<Vec<User>>,
    /// What was done, for a failure's message.
    history: Vec<String>,
}

/// The identity and last change of each file that a login reads, and each segment's key and id.
fn state_of_host() -> String {
    let mut state: String = read("/proc/sysvipc/shm").lines().map(|line| &line[..22]).collect();
    let mut paths: Vec<PathBuf> = [
        "/etc/passwd",
        "/etc/shadow",
        "/etc/security",
        "/etc/pam.d",
        "/etc/systemd/system",
        "/var/lib/yescrypt",
        "/run/yescrypt-roms",
        "/run/yescrypt-secrets",
    ]
    .map(PathBuf::from)
    .into();
    while let Some(path) = paths.pop() {
        let Ok(file) = path.symlink_metadata() else { continue };
        if file.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else {
            state += &format!("{path:?} {} {} {}\n", file.ino(), file.ctime(), file.ctime_nsec());
        }
    }
    state
}

impl Model {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn run(&mut self, command: &str) -> i32 {
        let (code, output) = attempt(command);
        self.history.push(format!("{command} => {code}: {}", output.lines().last().unwrap_or("")));
        self.require(!output.contains("panicked"), &output);
        code
    }

    #[track_caller]
    fn require(&self, holds: bool, what: &str) {
        let latest = &self.history[self.history.len().saturating_sub(25)..];
        assert!(
            holds,
            "{what}\nafter:\n{}\n{}",
            latest.join("\n"),
            attempt("yescryptctl status").1
        );
    }

    /// Arguments for `yescryptctl`, none of which forces anything.
    fn command(&mut self) -> String {
        let (name, what) = (self.pick(&NAMES), self.pick(&["rom", "key"]));
        match self.random.u32(..47) {
            0 => format!("setup --rom-size 4608K --name {name}"),
            1 => "enable".into(),
            2..4 => "disable".into(),
            4..7 => format!("rom create {name} --size 4608K"),
            7..10 => format!("key create {name}"),
            10..14 => format!("key apply {name}"),
            14..16 => "key apply --none".into(),
            16..18 => "rom load".into(),
            18..21 => format!("rom unload {name}"),
            21..27 => format!("{what} remove {name}"),
            27..29 => format!("{what} remove {name} --purge"),
            29..33 => format!("{what} restore {name}"),
            33..36 => {
                self.exports += 1;
                format!("export /root/export{}", self.exports)
            }
            36..39 => "protect".into(),
            44 => format!("seal --with tpm2 --tpm2-device {}", self.tpm.device),
            45..47 => "unseal".into(),
            39 => "protect --wrap-all".into(),
            _ => format!("import /root/export{}", self.random.usize(..=self.exports)),
        }
    }

    fn set(&mut self, key: &str, value: &str) {
        self.run(&format!("sed -i '/^{key} /d' {CONF}; echo '{key} = {value}' >> {CONF}"));
    }

    /// Whether each last password works. A member of group shadow asks, so nothing is rehashed.
    fn logins_work(&self) -> bool {
        let (mut script, mut expected) = (Script::default(), Vec::new());
        for user in &self.users {
            script = script.pam(user.name).auth(&user.password).auth("wrong").then("end");
            expected.extend([user.lock.is_none(), false]);
        }
        let verifier = "exec setpriv --reuid=nobody --regid=shadow --clear-groups";
        let codes = codes(&script.run_under(verifier));
        let accepted: Vec<bool> = codes.split(' ').map(|code| code == "SUCCESS").collect();
        let none_wrongly = accepted.iter().zip(&expected).all(|(got, wanted)| !got || *wanted);
        self.require(accepted.len() == expected.len() && none_wrongly, &codes);
        accepted == expected
    }

    fn change(&mut self, index: usize) -> bool {
        let (name, new) = (self.users[index].name, format!("password {}", self.random.u32(..)));
        let code = pam(name).change(&[&new, &new]).code();
        self.history.push(format!("change {name} => {code}"));
        if code == "SUCCESS" {
            self.users[index] = User { name, password: new, lock: None };
        }
        code == "SUCCESS"
    }

    fn toggle_lock(&mut self, index: usize) {
        let (name, lock) = (self.users[index].name, self.pick(&["!", "*", "*LK*"]));
        let old = field(name);
        let new = match self.users[index].lock.take() {
            Some(lock) => old[lock.len()..].to_owned(),
            None => format!("{}{old}", self.users[index].lock.insert(lock)),
        };
        self.run(&format!("usermod -p '{new}' {name}"));
    }

    fn kill(&mut self) {
        let command = self.command();
        let call = self.pick(&["rename", "fsync", "unlink", "clone3", "shmctl", "write", "wait4"]);
        let when = self.random.u32(1..5);
        self.run(&format!(
            "strace -o /dev/null -e inject={call}:signal=KILL:when={when} yescryptctl {command}"
        ));
        wait_until("its children end", || {
            attempt("pgrep -f 'pam-auth-up[d]ate|yescryptct[l]'").0 == 1
        });
    }

    /// Runs pam-auth-update in a way that does no harm on a stock Debian.
    fn update_stacks(&mut self) {
        let by_hand =
            "sed -i '/^auth.*success=1/i auth optional pam_echo.so' /etc/pam.d/common-auth";
        let (before, arguments) = self.pick(&[
            ("true", "--package"),
            ("true", "--disable yescrypt"),
            ("true", "--remove yescrypt"),
            ("true", "--enable extra"),
            ("true", "--disable extra"),
            ("true", "--force"),
            (by_hand, "--package"),
            (by_hand, "--force"),
        ]);
        self.run(&format!("{before}; {UPDATE} {arguments}"));
    }

    fn add_user_with_hash(&mut self) {
        let password = format!("password {}", self.random.u32(..));
        self.run(&format!(
            "userdel dave || true; useradd -p '{}' dave",
            hash("$5$salt", &password)
        ));
        self.users.retain(|user| user.name != "dave");
        self.users.push(User { name: "dave", password, lock: None });
    }

    /// Restores /etc alone, if each secret of that time is still here or can be restored.
    fn back_up_or_restore(&mut self) {
        let Some(users) = self.backup.take() else {
            self.run(
                "tar -cPf /opt/etc.tar /etc; cd /var/lib/yescrypt
                grep -sHE '^(id|digest) ' *.key *.rom > /opt/secrets || true",
            );
            self.backup = Some(self.users.clone());
            return;
        };
        let are_here = r#"cd /var/lib/yescrypt; while IFS=: read -r file id; do
            [ -e $file ] || file=removed/${file%.*}@*; grep -qxF "$id" $file
            done < /opt/secrets"#;
        if self.run(are_here) != 0 {
            return;
        }
        self.run("rm -r /etc/systemd/system; tar -xPf /opt/etc.tar");
        self.users = users;
        self.cure();
        self.finish_switch();
    }

    /// Follows the warning that `status` gives where our stacks outlast a `disable`.
    fn finish_switch(&mut self) {
        self.run("if grep -q pam_yescrypt /etc/pam.d/common-auth; then yescryptctl enable; fi");
    }

    /// Leaves, with a new password for each account that needs one, and prepares to come back.
    fn leave(&mut self) {
        if self.run("yescryptctl leave /opt/first-shadow") == 1 {
            self.check();
            for index in 1..self.users.len() {
                let changed = self.change(index);
                self.require(changed, "a change failed");
            }
            let code = self.run("yescryptctl leave");
            self.require(code == 0, "leaving did not finish");
        }
        self.require(!read("/etc/pam.d/common-auth").contains("pam_yescrypt"), "we have not left");
        self.check();
        self.run("systemctl enable yescrypt-rom; yescryptctl rom load");
    }

    /// Takes away something that the policy needs, to see that `status` knows.
    fn harm(&mut self) {
        let policy = Policy::read();
        let (Some(rom), Some(key)) = (policy.config.rom, policy.config.key) else { return };
        if !read("/etc/pam.d/common-auth").contains("pam_yescrypt")
            || self.run("rm -f /root/latest; yescryptctl export /root/latest") != 0
        {
            return;
        }
        let harms = [
            format!("yescryptctl rom unload {rom} --force"),
            format!("yescryptctl key remove {key} --force"),
            format!("rm /var/lib/yescrypt/{rom}.seed"),
            format!("rm /var/lib/yescrypt/{rom}.rom"),
        ];
        let harm = &harms[self.random.usize(..harms.len())];
        self.run(harm);
        let said = attempt("yescryptctl status").0 == 0;
        let mut works = self.logins_work() && self.change(1);
        reboot();
        works &= self.logins_work() && self.change(1);
        self.require(said == works, "status and logins disagree");
        self.run("yescryptctl import /root/latest; yescryptctl rom load");
    }

    /// Runs the first command in each cure that `status` gives.
    fn cure(&mut self) {
        for _ in 0..5 {
            let status: Value =
                serde_json::from_str(&attempt("yescryptctl status --json").1).unwrap();
            if status["ok"] == true {
                return self.require(self.logins_work(), "status says yes, and logins fail");
            }
            let checks = status["checks"].as_array().unwrap();
            for fault in checks.iter().filter(|check| check["level"] == "fault") {
                if let Some(command) = fault["cure"].as_str().unwrap().split('`').nth(1) {
                    self.run(command);
                }
            }
        }
    }

    fn step(&mut self) {
        let (index, name) = (self.random.usize(1..self.users.len()), self.pick(&NAMES));
        match self.random.u32(..100) {
            0..4 => self.update_stacks(),
            4..6 => self.add_user_with_hash(),
            6..10 => self.back_up_or_restore(),
            10 => self.leave(),
            11..48 => {
                let command = self.command();
                self.run(&format!("yescryptctl {command}"));
            }
            48..53 => {
                if self.run(&format!("yescryptctl rom load {name}")) == 0 {
                    self.set("rom", name);
                }
            }
            53..56 => {
                self.run("yescryptctl key apply --none");
                self.set("rom", "none");
                self.set("rehash", "exact");
            }
            56..72 => {
                let User { name, password, lock } = &self.users[index];
                let code = login(name, password);
                self.history.push(format!("login {name} => {code}"));
                self.require((code == "SUCCESS") == lock.is_none(), "a login went wrong");
            }
            72..79 => {
                let changed = self.change(index);
                self.require(changed, "a change failed");
            }
            79..82 => self.toggle_lock(index),
            82..84 => {
                // A tool that goes round PAM sets an old kind of hash.
                let User { name, password, .. } = &self.users[index];
                self.run(&format!("usermod -p '{}' {name}", hash("$1$salt", password)));
                self.users[index].lock = None;
            }
            84..93 => {
                self.kill();
                return self.cure_and_check();
            }
            93..95 => self.harm(),
            _ => {
                self.history.push("reboot".into());
                reboot();
            }
        }
        self.check();
    }

    fn cure_and_check(&mut self) {
        self.cure();
        if attempt("yescryptctl status").1.contains("did not finish") {
            self.finish_switch();
        }
        self.check();
    }

    /// A host that is just as it was at the last check, as after a refusal, needs no other.
    fn check(&mut self) {
        let now = (state_of_host(), self.users.clone());
        if self.checked.replace(now.clone()) == Some(now) {
            return;
        }
        self.require(self.logins_work(), "a last password does not work");
        self.require(attempt("yescryptctl status").0 == 0, "logins work, and status says no");
    }
}

#[test]
fn no_sequence_of_steps_loses_a_password() {
    DEBIAN_12.run(|| {
        let choice = std::env::var("YESCRYPT_MODEL").unwrap_or("1:120".into());
        let (seed, steps) = choice.split_once(':').expect("SEED:STEPS");
        set_up();
        append(CONF, "memory = 64K");
        // pam_unix's own hashes must be quick too.
        sh("echo YESCRYPT_COST_FACTOR 1 >> /etc/login.defs
            sed -i 's/pam_yescrypt.so/& rounds=1/' /etc/pam.d/common-password");
        sh("sed -i 's/obscure/& rounds=1/' /usr/share/pam-configs/unix");
        write("/usr/share/pam-configs/extra", EXTRA);
        add_account("bob", &hash("$6$salt", PASSWORD));
        add_account("carol", &cheap_hash());
        sh("cp /etc/shadow /opt/first-shadow");
        let user = |name| User { name, password: PASSWORD.into(), lock: None };
        let users = ["root", "alice", "bob", "carol"].map(user).into();
        let random = Rng::with_seed(seed.parse().unwrap());
        let mut model = Model {
            random,
            users,
            exports: 0,
            checked: None,
            backup: None,
            tpm: Tpm::start("model", 2321),
            history: Vec::new(),
        };
        (0..steps.parse().unwrap()).for_each(|_: u32| model.step());
        let done = model.history.iter().filter(|step| step.contains("=> 0: Done")).count();
        println!("{steps} steps from seed {seed}; {done} commands changed something");
    });
}
