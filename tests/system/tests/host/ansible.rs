//! The Ansible role, over ssh, on two hosts that have nothing of ours yet.

use crate::prelude::*;

macro_rules! with_text {
    ($($path:literal),*) => {
        [$(($path, include_str!(concat!("../../../../examples/ansible/", $path)))),*]
    };
}

const ROLE: [(&str, &str); 4] = with_text![
    "site.yml",
    "roles/yescrypt/defaults/main.yml",
    "roles/yescrypt/tasks/main.yml",
    "roles/yescrypt/tasks/step.yml"
];

const KEEPING_RM: &str = r#"#!/bin/sh
case $* in *.ansible/tmp*) ;; *) exec /bin/rm "$@" ;; esac
"#;

/// A host with a copy of our files as they are now, its own shared memory, and sshd on `port`.
fn start_host(port: u16) -> Background {
    let script = format!(
        "mount -t tmpfs tmpfs /mnt; cd /mnt; mkdir upper work root
         mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root; cd root
         for folder in dev proc sys; do mount --rbind /$folder $folder; done
         mount -t tmpfs -o mode=755 tmpfs run; mkdir run/sshd; pivot_root . mnt
         exec /usr/sbin/sshd -D -p {port}"
    );
    let host = Background::start(&format!("exec unshare --mount --ipc sh -ec '{script}'"));
    wait_until("sshd answers", || attempt(&format!("ssh -p {port} localhost true")).0 == 0);
    host
}

/// Makes secrets on a third host, since the others would see files of ours, and fills the vault.
fn fill_vault(commands: &str) {
    sh(&format!(
        "ssh -p 2203 localhost '({commands}) >&2 && yescryptctl export' |
         ansible-vault encrypt_string --vault-password-file /root/pass \
         --stdin-name yescrypt_export > /root/play/vault.yml"
    ));
}

/// The command that runs the play, with Ansible's default settings.
fn playbook(options: &str) -> String {
    format!(
        "cd /root/play; LC_ALL=C.UTF-8 ansible-playbook -v -i inventory site.yml \
         --vault-password-file /root/pass -e @vault.yml {options}"
    )
}

/// Runs the play, and gives how many hosts changed.
#[track_caller]
fn play(options: &str, code: i32) -> usize {
    let output = expect(&playbook(options), code, &["PLAY RECAP"]);
    assert!(!output.contains("export_checksum"), "it shows the secrets");
    let recap = output.split_once("PLAY RECAP").unwrap().1;
    2 - recap.matches("changed=0").count()
}

#[test]
fn the_role_sets_up_protects_seals_and_rotates() {
    DEBIAN_12.bare().run(|| {
        let tpm = Tpm::start("first", 2321);
        sh("ssh-keygen -qN '' -f /root/.ssh/id_rsa; cd /root/.ssh; cp id_rsa.pub authorized_keys
            echo 'StrictHostKeyChecking no' > config; echo 'LogLevel error' >> config; echo \
            vault > /root/pass");
        add_account("alice", &crate::protect::old_hash("$6$salt", PASSWORD));
        write("/etc/pam.d/test", "@include common-auth\n");
        sh("useradd -m admin; cp -r /root/.ssh ~admin; chown -R admin ~admin
            echo 'admin ALL = (ALL) NOPASSWD: ALL' > /etc/sudoers.d/admin");
        // A disk keeps what is deleted from it. Here, so does Ansible's temporary folder.
        write("/usr/local/bin/rm", KEEPING_RM);
        sh("chmod +x /usr/local/bin/rm");
        let _hosts = [2201, 2202, 2203].map(start_host);
        let on = |port: u16, command: &str| sh(&format!("ssh -p {port} localhost '{command}'"));
        let logs_in = |port: u16| {
            codes(&pam("alice").auth(PASSWORD).run_under(&format!("exec ssh -p {port} localhost")))
        };

        for (path, text) in ROLE {
            sh(&format!("mkdir -p /root/play/$(dirname {path})"));
            write(&format!("/root/play/{path}"), text);
        }
        write(
            "/root/play/inventory",
            format!(
                "one ansible_port=2201 yescrypt_seal=tpm2 yescrypt_tpm2_device={}\n\
             two ansible_port=2202 yescrypt_seal=external\n\
             [all:vars]\nansible_host=localhost\nansible_user=admin\n\
             ansible_python_interpreter=/usr/bin/python3\n\
             yescrypt_package=/opt/tests/libpam-yescrypt.deb\n\
             yescrypt_setup_arguments=['--rescue-without-password']\n",
                tpm.device
            ),
        );
        on(2203, "dpkg -i /opt/tests/libpam-yescrypt.deb");
        fill_vault("yescryptctl rom create main --size 8M && yescryptctl key create main");
        expect(&playbook("-e ansible_become_method=su -e ansible_user=root"), 2, &["pipeline"]);
        assert_eq!([play("", 0), play("", 0), play("--check", 0)], [2, 0, 0]);
        let secrets =
            on(2203, r#"sed -nE "s/^(key|seed) = /-e /p" /var/lib/yescrypt/main.* | paste -s"#);
        assert_eq!(secrets.matches("-e ").count(), 2);
        for port in [2201, 2202] {
            on(port, "yescryptctl audit --check && ls ~admin/.ansible/tmp/*/AnsiballZ_apt.py");
            let search = format!("grep -rlF {secrets} /etc /home /root /tmp /var");
            assert_eq!(on(port, &format!("{search} || test $? = 1")), "");
            assert_eq!(logs_in(port), "SUCCESS");
        }

        // The second host comes back from each reboot with no secrets.
        let reboot = || on(2202, "ipcrm --all=shm; umount /run/yescrypt-secrets");
        reboot();
        fill_vault("yescryptctl key create next");
        let rotate = "-e yescrypt_key=next";
        // While one host cannot take the new key, the other must not use it.
        on(2202, "yescryptctl key create next");
        let before = on(2201, "cat /etc/shadow");
        play(rotate, 2);
        assert_eq!(on(2201, "cat /etc/shadow"), before);
        on(2202, "yescryptctl key remove next --purge --force");
        assert_eq!(play(rotate, 0), 2);

        reboot();
        fill_vault("yescryptctl key remove main");
        let retire = format!(r#"{rotate} -e '{{"yescrypt_retired_keys": ["main"]}}'"#);
        assert_eq!([play(&retire, 0), play(&retire, 0)], [2, 0]);
        let moved = on(2201, "grep ^alice /etc/shadow | cut -d: -f2");
        on(2202, &format!("usermod -p \"{}\" alice", moved.replace('$', "\\$")));
        for port in [2201, 2202] {
            assert_eq!(on(port, "yescryptctl key list | cut -c1-4 | xargs"), "NAME next");
            assert_eq!(logs_in(port), "SUCCESS");
        }
    });
}
