//! Programs that check passwords without our module, and so refuse every protected account.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::Command;

use yescrypt_core::{Fault, Result, fault};

use super::rule::uncommented;
use super::stacks::Stacks;
use super::{findings, lockers};
use crate::plan::Plan;
use crate::system::process::{find_tool, run_tool};
use crate::system::running::{self, Process};
use crate::system::{boot, folders};

/// Adds a refusal for each thing that would turn an account away once its hash is protected.
pub fn refuse_lockouts(plan: &mut Plan<'_>) -> Result<()> {
    lockers::waiting().iter().for_each(|locker| plan.refuse(&locker.why));
    refuse_for_everyone(plan)
}

/// As [`refuse_lockouts`], but without the lockers, which each concern only one account.
pub fn refuse_for_everyone(plan: &mut Plan<'_>) -> Result<()> {
    let stacks = Stacks::read()?;
    findings::unix_checks(&stacks).inspect(|why| plan.refuse(why));
    refuse_servers(&stacks, plan);
    Ok(())
}

pub(super) fn refuse_servers(stacks: &Stacks, plan: &mut Plan<'_>) {
    let found = Found::survey(stacks);
    found.servers.iter().for_each(|why| plan.refuse(why));
    found.doubts.iter().for_each(|why| plan.warn(why));
}

#[derive(Default)]
pub struct Found {
    pub servers: Vec<Fault>,
    /// The programs that could not say how they check passwords.
    pub doubts: Vec<Fault>,
}

impl Found {
    pub fn survey(stacks: &Stacks) -> Self {
        let mut found = Self::default();
        let processes: Vec<_> = running::all().filter(Process::shares_our_accounts).collect();
        found.servers.extend(findings::other_reader(stacks));
        for server in SERVERS {
            let answers = server.invocations(&processes).into_iter().map(|it| (server.ask)(&it));
            match answers.filter_map(Result::transpose).next() {
                Some(Ok(cure)) => found.servers.push(reads_shadow(server.name, &cure)),
                Some(Err(why)) => found
                    .doubts
                    .push(why.within(format_args!("cannot tell whether {} uses PAM", server.name))),
                None => (),
            }
        }
        if find_tool("xtrlock").is_some() {
            found.servers.push(reads_shadow("xtrlock", "run `apt remove xtrlock`"));
        }
        found
    }
}

fn reads_shadow(name: &str, cure: &str) -> Fault {
    fault!(Refused, "{name} checks shadow without PAM, so it refuses protected accounts").cure(cure)
}

/// A server that can be set to read shadow by itself.
struct Server {
    /// The name of its executable.
    name: &'static str,
    units: &'static [&'static str],
    /// The file that gives it options at boot, and the variable there.
    defaults: Option<(&'static str, &'static str)>,
    /// Takes the server's options, and gives the cure if it reads shadow.
    ask: fn(&[String]) -> Result<Option<String>>,
}

const SERVERS: &[Server] = &[
    Server {
        name: "sshd",
        units: &["ssh.service", "ssh.socket", "sshd.service", "sshd.socket"],
        defaults: Some(("/etc/default/ssh", "SSHD_OPTS=")),
        ask: sshd,
    },
    Server {
        name: "dropbear",
        units: &["dropbear.service"],
        defaults: Some(("/etc/default/dropbear", "DROPBEAR_EXTRA_ARGS=")),
        ask: |options| {
            let program = find_tool("dropbear").and_then(|path| fs::read(path).ok());
            let has_pam = memchr::memmem::find(&program.unwrap_or_default(), b"libpam.").is_some();
            // Dropbear's options without a value, listed below, can be joined as in `-Fs`. After
            // any other option, the rest of the word is a value, as in `-b/etc/issue`.
            let words = options.iter().filter_map(|it| it.strip_prefix('-'));
            let mut switches =
                words.flat_map(|it| it.chars().take_while(|&it| "BEFRaegijkmstwz".contains(it)));
            let keys_only = switches.any(|it| it == 's');
            cure_if(!has_pam && !keys_only, "give it `-s`, for keys only, or use OpenSSH")
        },
    },
    Server {
        name: "saslauthd",
        units: &["saslauthd.service"],
        defaults: Some(("/etc/default/saslauthd", "MECHANISMS=")),
        ask: |options| {
            let cure = "set `MECHANISMS=pam` in /etc/default/saslauthd, and restart it";
            let mut values = options.iter().map(|it| it.trim_start_matches("-a"));
            cure_if(values.any(|it| it == "shadow" || it == "getpwent"), cure)
        },
    },
    Server::plain("dovecot", &["dovecot.service", "dovecot.socket"], |_| {
        let settings = run_tool(Command::new("doveconf").arg("-n"))?;
        let reads = settings.contains("driver = shadow") || settings.contains("/etc/shadow");
        cure_if(reads, "give that passdb `driver = pam`, and restart it")
    }),
    Server::plain("proftpd", &["proftpd.service", "proftpd.socket"], |_| {
        let skips_pam = |line: &String| {
            let is_order = line.starts_with("authorder") && line.contains("mod_auth_unix");
            let is_off = line.strip_prefix("authpam ").is_some_and(|value| !means_yes(value));
            is_off || is_order && !line.contains("mod_auth_pam")
        };
        let lines = settings("/etc/proftpd", &["proftpd.conf", "conf.d"]);
        cure_if(lines.iter().any(skips_pam), "set `AuthPAM on`, with mod_auth_pam.c in AuthOrder")
    }),
    Server::plain("pure-ftpd", &["pure-ftpd.service"], |_| {
        let values = settings("/etc/pure-ftpd/conf", &["UnixAuthentication"]);
        let is_on = values.iter().any(|value| means_yes(value));
        cure_if(is_on, "set UnixAuthentication to no and PAMAuthentication to yes, and restart it")
    }),
    Server::plain("authdaemond", &["courier-authdaemon.service"], |_| {
        let reads = |it: &String| it.starts_with("authmodulelist=") && it.contains("authshadow");
        let lines = settings("/etc/courier", &["authdaemonrc"]);
        cure_if(lines.iter().any(reads), "put authpam in authshadow's place, and restart it")
    }),
    Server::plain("nginx", &["nginx.service"], |_| {
        let files = ["nginx.conf", "conf.d", "sites-enabled", "snippets"];
        names_shadow("/etc/nginx", &files, "use auth_pam")
    }),
    Server::plain("apache2", &["apache2.service"], |_| {
        let files = ["apache2.conf", "conf-enabled", "sites-enabled"];
        names_shadow("/etc/apache2", &files, "use mod_authnz_pam or pwauth")
    }),
    Server::plain("exim4", &["exim4.service"], |_| {
        names_shadow("/var/lib/exim4", &["config.autogenerated"], "use saslauthd with PAM")
    }),
];

impl Server {
    const fn plain(
        name: &'static str,
        units: &'static [&'static str],
        ask: fn(&[String]) -> Result<Option<String>>,
    ) -> Self {
        Self { name, units, defaults: None, ask }
    }

    /// The options of a running copy. `None` is for a process that says nothing about the server.
    fn options_of(&self, process: &Process) -> Option<Vec<String>> {
        let uid = process.real_uid()?;
        // Its files decide, so it does not matter that nginx hides its options or Exim drops root.
        if self.defaults.is_none() {
            return (uid < 1000).then(Vec::new);
        }
        // We pass these options on to the server's program, so only root's count.
        options(process).filter(|_| uid == 0)
    }

    /// The options of each copy that runs now, and of the one that the next boot starts.
    fn invocations(&self, processes: &[Process]) -> Vec<Vec<String>> {
        let running = processes.iter().filter(|it| it.program().as_deref() == Some(self.name));
        let mut all: Vec<_> = running.filter_map(|it| self.options_of(it)).collect();
        let has_script = |unit: &str| {
            let links = fs::read_dir("/etc/rc2.d").into_iter().flatten().flatten();
            let mut names = links.filter_map(|link| link.file_name().into_string().ok());
            names.any(|it| it.starts_with('S') && it.get(3..) == unit.strip_suffix(".service"))
        };
        let is_installed = find_tool(self.name).is_some() || self.name == "authdaemond";
        if is_installed && self.units.iter().any(|it| boot::is_enabled(it) || has_script(it)) {
            let (file, variable) = self.defaults.unwrap_or_default();
            let text = fs::read_to_string(file).unwrap_or_default();
            let value = text.lines().rev().find_map(|it| uncommented(it).strip_prefix(variable));
            all.push(words(&value.unwrap_or_default().replace(['"', '\''], "")));
        }
        all.dedup();
        all
    }
}

fn sshd(options: &[String]) -> Result<Option<String>> {
    // Without this folder, which its unit makes at each start, sshd will not print its settings.
    if Path::new("/etc/default/ssh").exists() {
        let _ = fs::DirBuilder::new().mode(0o755).create("/run/sshd");
    }
    let program = find_tool("sshd").unwrap_or("sshd".into());
    let effective = run_tool(Command::new(program).arg("-T").args(options))?;
    let has = |setting: &str| effective.lines().any(|line| line == setting);
    // `sshd -T` leaves out the Match blocks, which may allow passwords for some users.
    let all = options.join(" ");
    let named = all.split_once("-f").and_then(|(_, rest)| rest.split_whitespace().next());
    let lines = sshd_lines(named.unwrap_or("sshd_config"), 0)?;
    let mut blocks = lines.iter().skip_while(|line| !line.starts_with("match "));
    let passwords = "passwordauthentication yes";
    if has("usepam yes") || !has(passwords) && !blocks.any(|line| line == passwords) {
        return Ok(None);
    }
    if options.iter().any(|it| it.starts_with("-f") || it.to_lowercase().contains("usepam")) {
        return cure_if(true, "start it with `-o UsePAM=yes`");
    }
    // The first value counts, so a line at the top beats every included file.
    let unit = if Path::new("/etc/default/ssh").exists() { "ssh" } else { "sshd" };
    Ok(Some(format!(
        "run `sed -i '1i UsePAM yes' /etc/ssh/sshd_config && \
         systemctl try-reload-or-restart {unit}`"
    )))
}

/// The lines of sshd's files that match `patterns`, in lower case and with their includes in place.
fn sshd_lines(patterns: &str, depth: usize) -> Result<Vec<String>> {
    // The shell only expands the patterns, and runs nothing that they hold.
    let script = r#"cd /etc/ssh; for file in $1; do cat -- "$file"; echo; done"#;
    let text = run_tool(Command::new("sh").args(["-c", script, "sh", patterns]))?;
    let mut lines = Vec::new();
    for line in text.lines() {
        let line = words(&uncommented(line).replace('=', " ").replace(['"', '\''], "")).join(" ");
        match line.split_once(' ') {
            // sshd allows this depth too.
            Some((word, files)) if word.eq_ignore_ascii_case("include") && depth < 16 => {
                lines.extend(sshd_lines(files, depth + 1)?);
            }
            _ => lines.push(line.to_lowercase()),
        }
    }
    Ok(lines)
}

fn cure_if(reads_shadow: bool, cure: &str) -> Result<Option<String>> {
    Ok(reads_shadow.then(|| cure.into()))
}

fn names_shadow(folder: &str, names: &[&str], cure: &str) -> Result<Option<String>> {
    cure_if(settings(folder, names).iter().any(|line| line.contains("/etc/shadow")), cure)
}

fn means_yes(value: &str) -> bool {
    matches!(value.trim_matches('"'), "yes" | "on" | "true" | "1")
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

/// The settings in these files and folders, in lower case and with one space between words.
fn settings(folder: &str, names: &[&str]) -> Vec<String> {
    let mut lines = Vec::new();
    for path in names.iter().map(|name| Path::new(folder).join(name)) {
        for bytes in folders::list(path.clone()).chain([path]).flat_map(fs::read) {
            let text = String::from_utf8_lossy(&bytes).to_lowercase();
            lines.extend(text.lines().map(|line| words(uncommented(line)).join(" ")));
        }
    }
    lines.retain(|line| !line.is_empty());
    lines
}

/// A server's options, unless this is a child of it that has overwritten them with a title.
fn options(process: &Process) -> Option<Vec<String>> {
    let line = process.command_line();
    let listener = line.strip_prefix("sshd: ").and_then(|rest| rest.split_once(" [listener]"));
    let line = listener.map_or(&line[..], |(command, _)| command);
    let (program, options) = line.split_once(' ').unwrap_or((line, ""));
    (!program.is_empty() && !program.ends_with(':')).then(|| words(options))
}
