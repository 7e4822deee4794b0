//! The README and the administrator's pages, run as they are printed on booted hosts. Their ROMs
//! are large, so these tests run alone. Each server's page has its test beside that server's.

use std::collections::BTreeSet;

use system_tests::host::APPLICATIONS;
use system_tests::manual::{commands, commands_in};

use crate::machine::Machine;
use crate::prelude::*;

const README: &str = include_str!("../../../../README.md");

/// A booted host on which root has a password, and `alice` and `dormant` have old hashes.
fn boot() -> Machine {
    sh(&format!(
        "rm -f /usr/sbin/policy-rc.d; echo root:roots-own | chpasswd
        for user in alice dormant; do
            useradd -m $user; echo $user:{PASSWORD} | chpasswd -c SHA512
        done"
    ));
    write("/etc/pam.d/test", "@include common-auth\n");
    Machine::boot()
}

#[track_caller]
fn only_her_password_works(machine: &Machine, user: &str) {
    assert_eq!(machine.pam(pam(user).auth("wrong").auth(PASSWORD)), "AUTH_ERR SUCCESS");
}

/// The second word of each line: a check's topic, or the start of a verdict.
fn outline(status: &str) -> BTreeSet<&str> {
    let lines = status.lines().filter(|line| !line.starts_with(' '));
    // A busy machine adds a warning about timing.
    lines.filter_map(|line| line.split_whitespace().nth(1)).filter(|it| *it != "timing").collect()
}

#[test]
fn the_readme_and_the_way_back() {
    BOTH_DEBIANS.bare().with_cgroups().with_huge_pages().run(|| {
        sh("install -D /opt/tests/libpam-yescrypt.deb /root/target/deb/libpam-yescrypt_0.deb");
        let machine = boot();
        sh("cp /etc/shadow /root/shadow.before");
        let stock = sh("cat /etc/pam.d/*");
        // `make test` has built the package, and `make test-fresh` runs that line too.
        let install = commands_in(README, "Install and protect");
        machine.follow(install.strip_prefix("./run deb\n").unwrap());
        assert!(field("alice").contains("$KEY.") && field("dormant").contains("$KEY."));
        only_her_password_works(&machine, "alice");
        let shown = README.split_once("$ sudo yescryptctl status\n").unwrap().1;
        let shown = shown.split("```").next().unwrap();
        let said = machine.run("yescryptctl status");
        assert_eq!(outline(&said), outline(shown), "{said}");

        let page = |heading| commands("leaving.md", heading);
        expect(&machine.following(&page("Leave")), 1, &["alice, dormant"]);
        expect(&machine.following(&page("Remove the package")), 100, &["dormant"]);
        only_her_password_works(&machine, "alice");
        machine.follow(&page("Bring back the accounts that never log in"));
        machine.follow(&page("Remove the package"));
        assert_eq!(sh("cat /etc/pam.d/*"), stock);
        ["alice", "dormant"].iter().for_each(|user| only_her_password_works(&machine, user));
    });
}

#[test]
fn protecting_a_host_and_changing_its_secrets() {
    DEBIAN_12.with_cgroups().with_huge_pages().run(|| {
        let machine = boot();
        let follow = |page, heading| machine.follow(&commands(page, heading));
        follow("administration.md", "Set up");
        follow("administration.md", "Protect every account");
        follow("rotation.md", "Change the key");
        follow("rotation.md", "Change the ROM");
        let removal = machine.following(&commands("rotation.md", "Remove the old ROM"));
        expect(&removal, 2, &["alice, dormant"]);
        ["alice", "dormant"].iter().for_each(|user| only_her_password_works(&machine, user));
        sh(&removal);

        follow("switching.md", "Running without setuid");
        follow("fleets.md", "Monitor with Prometheus");
        wait_until("the metrics are there", || {
            attempt("grep -x 'yescrypt_status_ok 1' /var/lib/prometheus/node-exporter/*").0 == 0
        });
        assert_eq!(machine.run("yescryptctl audit | grep -c '^alice.*second *second'"), "1");
        only_her_password_works(&machine, "alice");
    });
}

#[test]
fn sealing_with_a_tpm() {
    BOTH_DEBIANS.with_huge_pages().run(|| {
        let tpm = Tpm::start("only", 2321);
        sh("echo root:roots-own | chpasswd");
        // This makes the software TPM the machine's default one.
        let default = format!("export SYSTEMD_TPM2_DEVICE={}\n", tpm.device);
        sh(&(default + &commands("sealing.md", "With a TPM")));
        expect("grep -rE '^(key|seed) =' /var/lib/yescrypt", 1, &[]);
        expect("grep -cE '^(key|seed) =' /run/yescrypt.secrets", 0, &["2"]);
    });
}

#[test]
fn sealing_with_a_secret_manager() {
    DEBIAN_12.run(|| {
        set_up();
        let manager = "your-secret-manager() {
            if [ $1 = put ]; then cat > /tmp/$2; else cat /tmp/$2; fi
        }\n";
        let follow = |heading| sh(&[manager, &commands("sealing.md", heading)].concat());
        follow("With a secret manager");
        sh("yescryptctl key create second; yescryptctl export > /dev/null");
        expect("yescryptctl import --check /tmp/yescrypt", 1, &["lacks key second"]);
        expect("yescryptctl unlock /tmp/yescrypt; yescryptctl key apply second", 2, &["manager"]);
        follow("Give the manager a new secret");
        sh("yescryptctl key apply second");
        reboot();
        assert_ne!(login("alice", PASSWORD), "SUCCESS");
        follow("Unlock after each boot");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

#[test]
fn an_image_and_a_second_host() {
    DEBIAN_12.run(|| {
        // The other host has its own secrets, settings and stacks, and is reached over real ssh.
        sh("ssh-keygen -q -N '' -f /root/.ssh/id_ed25519; cd /root/.ssh
            cp id_ed25519.pub authorized_keys; echo StrictHostKeyChecking no > config
            echo 127.0.0.1 other >> /etc/hosts; cp -a /etc /opt/etc");
        let _other = Background::start(
            "exec unshare --mount --ipc sh -ec 'mount --bind /opt/etc /etc; mount -t tmpfs run /run
            mkdir /run/share /run/work /run/sshd; cp -a /var/lib /run
            cp -a /usr/share/pam /usr/share/pam-configs /run/share; mount --bind /run/lib /var/lib
            mount -t overlay -o lowerdir=/usr/share,upperdir=/run/share,workdir=/run/work \
                share /usr/share
            echo root:roots-own | chpasswd; exec /usr/sbin/sshd -D'",
        );
        wait_until("the other host is up", || attempt("ssh other true").0 == 0);

        sh(&commands("fleets.md", "Build an image"));
        let stored = hash("", PASSWORD);
        let verify = format!("echo {PASSWORD} | ssh other yescryptctl verify \\''{stored}'\\'");
        expect(&verify, 2, &["lacks"]);
        sh(&commands("fleets.md", "Give another host the same secrets"));
        expect(&verify, 0, &["match"]);
    });
}

#[test]
fn a_vault_for_ansible() {
    DEBIAN_12.with_huge_pages().run(|| {
        write("/root/vault-password", "a long one");
        let settings =
            "cd /root; export LC_ALL=C.UTF-8 ANSIBLE_VAULT_PASSWORD_FILE=vault-password\n";
        sh(&[settings, &commands("fleets.md", "Ansible")].concat());
        let opened = "sed '1d; s/^ *//' vault.yml | ansible-vault decrypt --output -";
        assert!(sh(&[settings, opened].concat()).contains(&sh("yescryptctl export 2> /dev/null")));
    });
}

#[test]
fn an_application_of_ones_own() {
    APPLICATIONS.with_cgroups().with_huge_pages().run(|| {
        sh("useradd --system shop-app");
        let machine = Machine::boot();
        for heading in ["Make a ROM", "Switch the service on", "Give an application a key"] {
            machine.follow(&commands("applications.md", heading));
        }
        // No login depends on that ROM, so a locked root is no fault.
        machine.run("yescryptctl status");
        let said = machine.follow(&commands("varlink.md", "Try it"));
        assert!(said.contains("method Verify") && said.contains("$KEY."), "{said}");

        sh(&format!(
            "echo id,password > /root/users.csv; echo '1,{}' >> /root/users.csv",
            cheap_hash()
        ));
        machine.follow(&commands("converting.md", "Files"));
        assert!(read("/root/protected.csv").contains("1,$y$"));
        machine.run("yescryptctl audit --stdin --check < /root/protected.csv");
    });
}

#[test]
fn a_directory_on_a_further_server() {
    APPLICATIONS.with_cgroups().with_huge_pages().run(|| {
        let page = |heading| commands("openldap.md", heading);
        // The first server's secrets, which this host then forgets.
        sh(&format!("yescryptctl rom create main --size 8M\n{}", page("Create a key")));
        sh("yescryptctl rom unload --force; mv /run/ldap.secrets /root; rm -r /var/lib/yescrypt/*");
        crate::databases::suffix_is_example();
        sh("systemctl enable slapd");
        let machine = Machine::boot();
        let admin = "-xH ldapi:/// -D cn=admin,dc=example -w secret";
        let entries = "dn: dc=example\nobjectClass: domain\n\n\
            dn: cn=ada,dc=example\nobjectClass: person\nsn: L\n";
        write("/root/entries", entries);
        machine.run(&format!(
            "cp /root/ldap.secrets /run; ldapadd {admin} -f /root/entries
            ldappasswd {admin} -s hers cn=ada,dc=example"
        ));
        let bind = |password: &str| {
            let bind = format!("ldapwhoami -xH ldapi:/// -D cn=ada,dc=example -w {password}");
            attempt(&machine.inside(&bind)).0
        };

        machine.follow(&page("Add a server"));
        machine.follow(&page("Load the module"));
        let said = machine.follow(&(page("Converting the passwords") + &page("Change the key")));
        assert!(said.contains("ldap2"), "{said}");
        machine.run("yescryptctl key remove ldap --force");
        assert_eq!([bind("hers"), bind("wrong")], [0, 49]);

        machine.follow(&page("Leaving"));
        machine.run(&format!("ldappasswd {admin} -s new cn=ada,dc=example"));
        expect(&machine.inside("pgrep slapd | xargs pmap | grep yescrypt"), 1, &[]);
        assert_eq!([bind("new"), bind("hers")], [0, 49]);
    });
}
