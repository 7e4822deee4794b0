//! A throw-away host that is booted, under systemd-nspawn.

use crate::prelude::*;

/// This host's own files, booted. Everything but /run and shared memory outlives a reboot.
pub struct Machine {
    nspawn: Background,
    pub enter: String,
    /// nspawn's cgroups, in each hierarchy that systemd uses.
    cgroups: String,
}

impl Machine {
    pub fn boot() -> Self {
        let cgroups = sh(r#"name=yescrypt-test.$RANDOM$RANDOM; cd /sys/fs/cgroup
            for top in . systemd unified; do
                if [ -e $top/cgroup.procs ]; then mkdir $top/$name; echo -n "$PWD/$top/$name "; fi
            done"#);
        let nspawn = Background::start(&format!(
            "for group in {cgroups}; do echo $$ > $group/cgroup.procs; done
            mountpoint -q /mnt || mount --bind / /mnt
            SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 exec systemd-nspawn -D /mnt --register=no \
             --keep-unit --private-network --link-journal=no --console=pipe \
             --capability=CAP_IPC_LOCK -b > /tmp/boot.log 2>&1"
        ));
        let init = format!("pgrep -x systemd -P {}", nspawn.0.id());
        wait_until("systemd starts", || attempt(&init).0 == 0);
        let machine =
            Self { enter: format!("nsenter --all --target {}", sh(&init)), nspawn, cgroups };
        let state = || attempt(&machine.inside("systemctl is-system-running --wait")).1;
        wait_until("the boot ends", || ["running", "degraded"].contains(&state().as_str()));
        machine
    }

    pub fn reboot(self) -> Self {
        drop(self);
        Self::boot()
    }

    pub fn inside(&self, command: &str) -> String {
        format!("{} env DEBIAN_FRONTEND=noninteractive bash -ec '{command}'", self.enter)
    }

    #[track_caller]
    pub fn run(&self, command: &str) -> String {
        sh(&self.inside(command))
    }

    /// The command that runs a script from the manual, in root's home. It types [`PASSWORD`].
    pub fn following(&self, script: &str) -> String {
        write("/root/commands", script);
        self.inside(&format!("cd /root; echo {PASSWORD} | bash -e commands"))
    }

    #[track_caller]
    pub fn follow(&self, script: &str) -> String {
        sh(&self.following(script))
    }

    pub fn accepts(&self, user: &str, password: &str) -> bool {
        write("/opt/tests/askpass", format!("#!/bin/sh\necho \"{password}\"\n"));
        let ssh = "SSH_ASKPASS=/opt/tests/askpass SSH_ASKPASS_REQUIRE=force ssh -o \
                   StrictHostKeyChecking=no -o NumberOfPasswordPrompts=1";
        let (code, output) = attempt(
            &self.inside(&format!("chmod +x /opt/tests/askpass; {ssh} {user}@127.0.0.1 true")),
        );
        assert!(code == 0 || output.contains("Permission denied"), "{output}");
        code == 0
    }

    pub fn pam(&self, script: Script) -> String {
        codes(&script.run_under(&self.enter))
    }

    /// The right password goes over ssh. The wrong ones go straight to sshd's stack, without delay.
    #[track_caller]
    pub fn is_sound(&self) {
        assert!(self.accepts("alice", PASSWORD));
        let sshd = |script: Script, user: &str| script.then(&format!("start sshd ={}", hex(user)));
        assert_eq!(
            self.pam(sshd(sshd(host(""), "alice").auth("wrong"), "nemo").auth(PASSWORD)),
            "AUTH_ERR AUTH_ERR"
        );
    }

    pub fn passwd(&self, user: &str, password: &str) {
        Terminal::run(&self.inside(&format!("passwd {user}")))
            .answer("New password: ", password)
            .answer("Retype", password)
            .exits(0);
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        attempt(&self.inside("systemctl poweroff"));
        let _ = self.nspawn.0.wait();
        attempt(&format!("find {} -depth -type d -exec rmdir {{}} +", self.cgroups));
    }
}
