//! Each fault that `status` can report, cured by following its first printed cure.

use serde_json::Value;

use crate::layouts::apply;
use crate::machine::Machine;
use crate::prelude::*;
use crate::switching::{EXTRA, UPDATE};

const SECRETS: &str = "/var/lib/yescrypt";
const PROFILE: &str = "/usr/share/pam-configs/unix";
const AUTH: &str = "/etc/pam.d/common-auth";

/// How the administrator follows a cure.
enum Follow<'a> {
    /// They run its first command, or make the setting or the edits that it shows.
    AsPrinted,
    /// The cure is in these words, and this command does what they say.
    Words(&'a str, &'a str),
}
use Follow::{AsPrinted, Words};

/// A set-up host, where commands run behind the prefix `enter`.
struct Patient<'a> {
    enter: &'a str,
}

impl Patient<'_> {
    fn attempt(&self, command: &str) -> (i32, String) {
        write("/opt/command", command);
        attempt(&format!("{} env DEBIAN_FRONTEND=noninteractive bash -e /opt/command", self.enter))
    }

    #[track_caller]
    fn run(&self, command: &str) {
        let (code, said) = self.attempt(command);
        assert_eq!(code, 0, "{command}\n{said}");
    }

    /// Does the harm, follows the first cure, and checks that this alone made everything well.
    #[track_caller]
    fn cure(&self, harm: &str, cause: &str, how: Follow<'_>) {
        self.run(harm);
        let (code, said) = self.attempt("yescryptctl status");
        let (before, after) = said.split_once("Cure: ").expect(&said);
        let finding = &before[before.find("\nfault ").expect(&said)..];
        assert!(code == 1 && finding.contains(cause), "{harm}\n{said}");
        let cure = after.lines().next().unwrap();
        match how {
            Words(words, command) => {
                assert!(cure.contains(words), "{harm}\n{said}");
                self.run(command);
            }
            AsPrinted => self.follow(cure, after),
        }
        let (code, later) = self.attempt("yescryptctl status");
        assert_eq!(code, 0, "{harm}\n{said}\nand after the cure:\n{later}");
        self.everyone_logs_in(harm);
    }

    fn follow(&self, cure: &str, rest: &str) {
        let command = cure.split('`').nth(1).expect(cure);
        if cure.starts_with("set `") {
            return append(CONF, command);
        }
        if cure.ends_with(':') {
            let edits = rest.lines().skip(1).take_while(|line| line.starts_with("  /"));
            apply(&edits.collect::<Vec<_>>().join("\n"));
        }
        let command = command.replace("FILE", "/root/export").replace("NAME", "bob");
        // What the administrator types at `passwd`, and what they do in `vipw`'s editor.
        write("/opt/editor", "#!/bin/sh\nsleep 1; sed -i 's/\\r//' \"$1\"\n");
        self.run(&format!(
            "chmod +x /opt/editor; export EDITOR=/opt/editor
            {{ {command}; }} <<< $'{PASSWORD}\\n{PASSWORD}'"
        ));
    }

    fn everyone_logs_in(&self, after: &str) {
        let each = |script: Script, user| script.pam(user).auth("wrong").auth(PASSWORD).then("end");
        let script = ["root", "alice", "bob"].into_iter().fold(Script::default(), each);
        let enter = if self.enter.is_empty() { "exec" } else { self.enter };
        assert_eq!(codes(&script.run_under(enter)), ["AUTH_ERR SUCCESS"; 3].join(" "), "{after}");
    }
}

fn prepare() {
    write("/usr/share/pam-configs/extra", EXTRA);
    sh(&format!("{UPDATE} --package"));
    set_up();
    add_user("bob");
    sh("yescryptctl export /root/export");
}

const HERE: Patient<'_> = Patient { enter: "" };

#[test]
fn of_the_installation_and_the_accounts() {
    DEBIAN_12.run(|| {
        prepare();
        HERE.cure(&format!("chmod u-s {HELPER}"), "is not setuid", AsPrinted);
        HERE.cure(&format!("chmod o+w {HELPER}"), "mode 4757", AsPrinted);
        let remount = Words("remount it suid", "mount -o remount,bind,suid /usr/libexec");
        HERE.cure("mount --bind -o nosuid /usr/libexec /usr/libexec", "nosuid mount", remount);
        let module = sh("ls /usr/lib/*/security/pam_yescrypt.so");
        sh(&format!("tar -cPf /opt/package.tar {HELPER} {module}"));
        let reinstall = || Words("install the package", "tar -xpPf /opt/package.tar");
        HERE.cure(&format!("rm {module}"), "pam_yescrypt.so is not in", reinstall());
        HERE.cure(&format!("rm {HELPER}"), "No such file", reinstall());
        let broken = format!("install -m 4755 /usr/bin/false {HELPER}");
        HERE.cure(&broken, "the helper cannot check", reinstall());

        let correct = format!("sed -i '$d' {CONF}");
        HERE.cure(&format!("echo x >> {CONF}"), "yescrypt.conf", Words("correct it", &correct));
        let large = hash("$y$j9T$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD);
        let over = format!("usermod -p '{large}' bob; echo max_memory = 8M >> {CONF}");
        HERE.cure(&over, "over max_memory: bob", AsPrinted);
        for cut in ["$y$j9T$cut", "$6$saltsaltsalt$cut", "abJnggxhB/yWI,M.z8"] {
            HERE.cure(&format!("usermod -p '{cut}' bob"), "damaged", AsPrinted);
        }
        HERE.cure(r"sed -i '/^alice/s/$/\r/' /etc/shadow", "malformed line", AsPrinted);
        HERE.cure("passwd -l root", "no administrator", AsPrinted);
        expect(&format!("{} yescryptctl status", as_user(1000)), 2, &["needs root"]);
    });
}

#[test]
fn of_the_secrets_and_the_roms() {
    DEBIAN_12.run(|| {
        prepare();
        assert!(!expect("ipcrm --all=shm; yescryptctl status", 1, &[]).contains("AppArmor"));
        HERE.cure("true", "not loaded", AsPrinted);
        flip_rom_bit(4096);
        HERE.cure("true", "damaged", AsPrinted);
        HERE.cure("rm -r /run/yescrypt-roms", "no checksums", AsPrinted);
        HERE.cure("systemctl disable yescrypt-rom", "nothing loads", AsPrinted);
        HERE.cure(&format!("chmod 755 {SECRETS}"), "root's alone", AsPrinted);
        for file in ["main.seed", "main.key", "main.rom"] {
            HERE.cure(&format!("rm {SECRETS}/{file}"), "main", AsPrinted);
            HERE.cure(&format!("truncate -s 30 {SECRETS}/{file}"), file, AsPrinted);
        }
        HERE.cure(&format!("ipcrm --all=shm; rm {SECRETS}/main.*"), "main", AsPrinted);
        HERE.cure("yescryptctl rom remove main --force", "set aside", AsPrinted);

        // The key is rotated, and then last week's /etc comes back.
        let rotation =
            "tar -cPf /opt/etc.tar /etc/shadow /etc/security; yescryptctl key create next
            yescryptctl export /root/later; yescryptctl key apply next
            yescryptctl key remove main";
        HERE.cure(&format!("{rotation}; tar -xPf /opt/etc.tar"), "set aside", AsPrinted);
        let only_shadow = "cp /etc/shadow /opt; yescryptctl key apply next
            yescryptctl key remove main --purge; cp /opt/shadow /etc";
        HERE.cure(only_shadow, "this host lacks: alice, bob", AsPrinted);
    });
}

#[test]
fn of_sealed_secrets() {
    DEBIAN_12.run(|| {
        prepare();
        let tpm = Tpm::start("cures", 2321);
        sh(&format!("yescryptctl seal --with tpm2 --tpm2-device {}", tpm.device));
        HERE.cure("umount /run/yescrypt-secrets", "sealed", AsPrinted);
        HERE.cure(&format!("rm {SECRETS}/sealed.cred"), "unseal", AsPrinted);
        HERE.cure("systemctl disable yescrypt-rom", "at boot", AsPrinted);
        let unexported = "yescryptctl seal --with external; yescryptctl key create next
            mv /root/export /root/earlier";
        let round_trip = "yescryptctl export /root/export; yescryptctl unlock /root/export";
        HERE.cure(unexported, "no export is known", Words("secret manager", round_trip));
        let unlock = Words("yescryptctl unlock", "yescryptctl unlock < /root/export");
        HERE.cure("umount /run/yescrypt-secrets", "not been supplied", unlock);
    });
}

#[test]
fn of_the_stacks() {
    DEBIAN_12.run(|| {
        prepare();
        HERE.cure(&format!("{UPDATE} --disable unix"), "no service checks", AsPrinted);
        HERE.cure("sed -i s/pam_yescrypt/pam_unix/ /etc/pam.d/common-*", "pam_unix", AsPrinted);
        let own = r"printf 'AUTH required \\\n /lib/pam_unix.so\n' > /etc/pam.d/own";
        HERE.cure(own, "/etc/pam.d/own", AsPrinted);
        HERE.cure(&format!("touch {SECRETS}/disabled"), "did not finish", AsPrinted);
        for (rule, cause) in
            [("sufficient pam_permit", "lets in"), ("requisite pam_deny", "refuses")]
        {
            HERE.cure(
                &format!("sed -i '/^auth.*success=1/i auth {rule}.so' {AUTH}"),
                cause,
                AsPrinted,
            );
            let mend = format!("sed -i 1d {AUTH}");
            let above = format!("sed -i '1i auth {rule}.so' {AUTH}");
            HERE.cure(&above, cause, AsPrinted);
            HERE.cure(&above, cause, Words("mend", &mend));
        }
        let reader = "echo auth required pam_pwdfile.so pwdfile=/etc/shadow > /etc/pam.d/own";
        let replace = "echo auth required pam_yescrypt.so > /etc/pam.d/own";
        HERE.cure(reader, "pam_pwdfile", Words("in its place at /etc/pam.d/own:1", replace));

        let extra = "echo auth required pam_extrausers.so > /etc/pam.d/own";
        HERE.cure(extra, "pam_extrausers", Words("in its place", replace));

        sh("rm /etc/pam.d/own");
        let role = |limit| format!("sed -i '/pam_unix.*obscure/s/$/ {limit}/' {PROFILE}");
        HERE.cure(&role("minlen=9"), "stricter rules", AsPrinted);
        sh("grep 'pam_yescrypt.*minlen=9' /etc/pam.d/common-password");
        sh(&format!(
            "{}; yescryptctl disable --force; grep -c remember=2 {PROFILE}",
            role("remember=2")
        ));
        sh("yescryptctl enable");

        let rule = "password requisite pam_pwhistory.so remember=3";
        HERE.cure(
            &format!("sed -i '1i {rule}' /etc/pam.d/common-password"),
            "old passwords",
            AsPrinted,
        );
        let for_root = "sed -i '1s/$/ enforce_for_root/' /etc/pam.d/common-password";
        let accept = "sed -i 's/ enforce_for_root//' /etc/pam.d/common-password";
        HERE.cure(for_root, "root set an old password", Words("take enforce_for_root out", accept));
        let change = |old, new| host("uid 1000 0").pam("alice").change(&[old, new, new]).code();
        assert_eq!(change(PASSWORD, "battery staple"), "SUCCESS");
        assert_eq!(change("battery staple", "a third one"), "SUCCESS");
        assert_eq!(change("a third one", PASSWORD), "AUTHTOK_ERR");
    });
}

#[test]
fn of_the_services_on_a_booted_host() {
    DEBIAN_12.with_cgroups().run(|| {
        prepare();
        sh("systemctl enable ssh; groupadd shop; yescryptctl key create shop --group shop");
        sh("systemctl enable yescryptd-varlink.socket");
        let machine = Machine::boot();
        let host = Patient { enter: &machine.enter };
        host.run("yescryptctl export /root/later; yescryptctl status");
        host.cure("systemctl kill -s STOP yescryptd", "does not answer", AsPrinted);
        let limit = "mkdir /etc/systemd/system/yescryptd.service.d; cd $_
            printf '[Service]\\nLimitNOFILE=19\\n' > limit.conf
            systemctl daemon-reload; systemctl restart yescryptd";
        let lift = "rm -r /etc/systemd/system/yescryptd.service.d
            systemctl daemon-reload; systemctl restart yescryptd";
        host.cure(limit, "stands aside", Words("systemctl restart yescryptd", lift));
        host.cure("groupdel shop", "no group shop", AsPrinted);
        host.cure("rm /run/yescrypt/varlink", "does not answer shop", AsPrinted);
        let no_bit = format!("chmod u-s {HELPER}; systemctl disable yescryptd.socket");
        host.cure(&no_bit, "after a reboot", AsPrinted);
        let large = hash("$y$j9T$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD);
        let small = format!(
            "usermod -p '{large}' bob; echo service_memory = 8M >> {CONF}
            systemctl restart yescryptd"
        );
        let raise = format!("sed -i '$d' {CONF}; systemctl restart yescryptd");
        host.cure(&small, "leaves bob", Words("systemctl restart yescryptd", &raise));
        host.cure("sed -i /^UsePAM/d /etc/ssh/sshd_config", "sshd checks shadow", AsPrinted);
        let forced = "systemctl disable yescrypt-watch; mount -t proc proc /srv
            echo 1 > /srv/sys/kernel/shm_rmid_forced";
        host.cure(forced, "shm_rmid_forced", AsPrinted);
    });
}

#[test]
fn the_first_cure_leads_from_a_stock_host_to_a_protected_one() {
    DEBIAN_12.run(|| {
        crate::lifecycle::with_root_password();
        write(CONF, "memory = 1M\nrefusal_time = 0\n");
        let cure_of = |topics: &[&str]| {
            let report: Value = serde_json::from_str(&sh("yescryptctl status --json")).unwrap();
            let is_next =
                |it: &&Value| it["cure"].is_string() && topics.iter().any(|t| it["topic"] == *t);
            let next = report["checks"].as_array().unwrap().iter().find(is_next).unwrap();
            next["cure"].as_str().unwrap().split('`').nth(1).unwrap().to_owned()
        };
        let verdicts =
            ["account files, a thief can guess at the passwords of 2", "none is protected"];
        expect("yescryptctl status", 0, &verdicts);
        for step in ["setup", "export", "protect"] {
            let command = cure_of(&["stacks", "secrets", "exposure"]);
            assert!(command.contains(step), "{command}");
            sh(&command.replace("SIZE", "8M").replace("FILE", "/run/export"));
        }
        let verdicts = ["only at the portable passwords (root)", "has the secrets too", "external"];
        assert!(expect("yescryptctl status", 0, &verdicts).lines().count() <= 25);
        expect("systemctl disable yescrypt-protect.path; yescryptctl status", 0, &["by itself"]);
        assert!(!sh("yescryptctl protect > /dev/null; yescryptctl status").contains("by itself"));
        expect("touch /dev/tpmrm0; yescryptctl status", 0, &["seal --with tpm2"]);
        expect("yescryptctl seal --with external; yescryptctl status", 0, &["gains nothing more"]);
        sh(&format!("echo 'alice:{}:1::::::' > /etc/shadow.bak", cheap_hash()));
        expect("yescryptctl status", 0, &["give away more", "can guess at the old copies"]);
    });
}

#[test]
fn a_restore_from_before_setup_is_a_fault_and_leaving_is_none() {
    DEBIAN_12.run(|| {
        crate::lifecycle::with_root_password();
        add_account("bob", &cheap_hash());
        write(CONF, "memory = 1M\nrefusal_time = 0\n");
        sh("tar -cPf /opt/etc.tar /etc/{pam.d,shadow,security}; cp /etc/shadow /opt
            yescryptctl setup --rom-size 8M; yescryptctl export /root/export; yescryptctl protect");
        HERE.cure("tar -xPf /opt/etc.tar", "has lost its ROM and key", AsPrinted);
        assert!(field("bob").contains("$KEY."));
        expect("yescryptctl leave /opt/shadow", 1, &["alice, bob"]);
        HERE.everyone_logs_in("leave");
        sh("yescryptctl leave");
        let said = expect("yescryptctl status", 0, &["gone back to pam_unix"]);
        assert!(!said.contains("Cure"), "{said}");
    });
}
