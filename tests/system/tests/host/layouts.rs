//! Switching stacks that are laid out as on hardened hosts and on other distributions.

use crate::prelude::*;

const NEW: &str = "Battery-Staple-91x";
const UPDATE: &str = "DEBIAN_FRONTEND=noninteractive pam-auth-update";

/// CIS remediation on Ubuntu: a copy of the unix profile, and profiles for the rest.
pub const CAC_UNIX: &str = r"cd /usr/share/pam-configs
    sed -e 's/^Priority.*/Priority: 257\nConflicts: unix/' -e 's/^Name:/& Hardened/' \
        -e 's/ nullok//' -e 's/obscure/& minlen=14/' unix > cac_unix";
const FAILLOCK_PROFILES: &str = r"cd /usr/share/pam-configs
    profile() { printf 'Name: %s\nDefault: yes\nPriority: %s\nAuth-Type: Primary\nAuth:\n\t%s\n' \
        $1 $2 $'\t'$3\ pam_faillock.so\ $4 > $1; }
    profile faillock 0 '[default=die]' authfail; profile faillock_notify 1024 requisite preauth";
/// STIG: pam_faillock is written into pam-auth-update's block by hand.
const STIG: &str = r"cd /etc/pam.d; sed -i -e '/pam_unix/s/success=1/success=2/; s/ nullok//' \
    -e '/^auth.*pam_unix/a auth [default=die] pam_faillock.so authfail' common-auth
    sed -i 's/obscure/& minlen=14/' common-password";
/// A site's rules for new passwords, beside the stock profile.
const PASSWORD_ONLY: &str = r"cd /usr/share/pam-configs
    printf 'Name: Site\nDefault: yes\nPriority: 257\nPassword-Type: Primary\nPassword:\n\t%s\n' \
        '[success=end default=ignore] pam_unix.so obscure yescrypt minlen=14' > site-pw";
/// One profile that holds pam_unix and more.
const COMBINED: &str = r"cd /usr/share/pam-configs
    sed -e 's/^Priority.*/Priority: 300\nConflicts: unix/' -e 's/^Name:/& Site/' \
        -e '/^Auth\(-Initial\)\?:/a \\trequisite pam_faillock.so preauth' unix > site";

const ARCH: &str = "\
auth      required                   pam_faillock.so preauth
-auth     [success=2 default=ignore] pam_systemd_home.so
auth      [success=1 default=bad]    pam_unix.so try_first_pass nullok
auth      [default=die]              pam_faillock.so authfail
auth      optional                   pam_permit.so
auth      required                   pam_faillock.so authsucc
account   required                   pam_unix.so
password  required                   pam_unix.so try_first_pass \\
                                     nullok shadow
";
const SUSE: &str = r"cd /etc/pam.d; rm common-*
    printf 'auth\trequired\tpam_env.so\nauth\trequired\tpam_unix.so\ttry_first_pass\n' \
        > common-auth-pc
    printf 'account\trequired\tpam_unix.so\ttry_first_pass\n' > common-account-pc
    printf 'password\trequisite\tpam_pwquality.so\npassword\trequired\tpam_unix.so\t%s\n' \
        'use_authtok nullok shadow' > common-password-pc
    printf 'session\trequired\tpam_unix.so\n' > common-session-pc
    for name in auth account password session; do ln -s common-$name-pc common-$name; done
    mkdir -p /opt/generated /usr/lib/pam.d; cp *-pc /opt/generated
    echo auth required pam_unix.so > /usr/lib/pam.d/vendor";

/// Builds the stacks from the options in configuration.nix, in the manner of NixOS.
const NIXOS_REBUILD: &str = r#"mkdir -p /nix/store; touch /etc/configuration.nix
    for service in login passwd test; do
        for rule in 'account required' 'auth sufficient' 'password sufficient'; do
            option="security.pam.services.\"$service\".rules.${rule% *}.unix.modulePath"
            path=$(grep -F "$option" /etc/configuration.nix | cut -d'"' -f4)
            echo "$rule ${path:-$(ls /usr/lib/*/security/pam_unix.so)} nullok # unix (order 1)"
        done > /nix/store/$service.pam
        printf '%s required pam_deny.so\n' auth password >> /nix/store/$service.pam
        ln -sf /nix/store/$service.pam /etc/pam.d/$service
    done"#;

struct Layout {
    name: &'static str,
    /// Shell commands that make it from a stock Debian.
    make: String,
    /// What the system does some day, which must not undo the switch.
    later: String,
    by_hand: bool,
}

fn debian(name: &'static str, make: &str, by_hand: bool) -> Layout {
    let later = format!("{UPDATE} --package");
    Layout { name, make: format!("{make}\n{later}"), later, by_hand }
}

fn other(name: &'static str, make: &str, later: &str) -> Layout {
    let make = format!("rm /usr/sbin/pam-auth-update /etc/pam.d/runuser\n{make}");
    Layout { name, make, later: later.into(), by_hand: true }
}

fn layouts() -> Vec<Layout> {
    let quality = format!("{UPDATE} --enable pwquality");
    let no_nullok = "sed -i 's/ nullok//' /usr/share/pam-configs/unix";
    let arch = format!(
        "cd /etc/pam.d; rm common-* other; cat > system-auth <<'END'\n{ARCH}END
        printf '%s include system-auth\\n' auth account password > test"
    );
    vec![
        debian("stock", "", false),
        debian("CIS on Debian", &format!("{no_nullok}; {FAILLOCK_PROFILES}; {quality}"), false),
        debian("CIS on Ubuntu", &format!("{CAC_UNIX}; {FAILLOCK_PROFILES}; {quality}"), false),
        debian("CIS on Ubuntu, alone", CAC_UNIX, false),
        debian("a copy ahead of pwquality", &CAC_UNIX.replace("257", "2000"), false),
        debian("STIG", &format!("{quality}; {STIG}"), false),
        Layout { later: format!("{UPDATE} --force"), ..debian("a site's own", COMBINED, false) },
        other("Arch", &arch, "true"),
        other("SUSE", SUSE, "cp /opt/generated/* /etc/pam.d; touch /usr/lib/pam.d/vendor"),
        other("NixOS", &format!("rm /etc/pam.d/*; {NIXOS_REBUILD}"), NIXOS_REBUILD),
    ]
}

/// Gives root and alice a password, and `empty` none. The service `test` uses Debian's stacks.
pub fn prepare() {
    write(CONF, "memory = 1M\n");
    sh(&format!(
        "id alice || useradd -u 2000 alice; id empty || useradd empty; usermod -p '' empty
        usermod -p '{0}' alice; usermod -p '{0}' root; mkdir -p /run/faillock; faillock --reset",
        cheap_hash()
    ));
    write(
        "/etc/pam.d/test",
        "@include common-auth\n@include common-account\n@include common-password\n",
    );
}

/// The codes of logins and of changes, which must not depend on the module.
pub fn behaviour() -> String {
    let shadow = read("/etc/shadow");
    let change = |answers: &[&str]| host("uid 2000 0").pam("alice").change(answers).code();
    let seen = [
        pam("alice").auth("wrong").then("end").pam("alice").auth(PASSWORD).account().code(),
        login("nemo", PASSWORD),
        login("empty", ""),
        change(&["wrong", NEW, NEW]),
        change(&[PASSWORD, NEW, NEW]),
        login("alice", NEW),
        change(&[NEW, "Short-1x9q", "Short-1x9q"]),
    ];
    assert!(seen[0].ends_with(" SUCCESS SUCCESS") && !seen[0].starts_with("SUCCESS"), "{seen:?}");
    assert_eq!(seen[4..6], ["SUCCESS"; 2]);
    write("/etc/shadow", shadow);
    sh(": > /etc/security/opasswd; faillock --reset");
    seen.join(", ")
}

/// Does what the tool printed, to the letter.
pub fn apply(advice: &str) {
    for line in advice.lines().filter_map(|line| line.strip_prefix("  ")) {
        if let Some(command) = line.strip_prefix("first run: ") {
            sh(command);
        } else if line.starts_with("security.pam") {
            let options = read("/etc/configuration.nix");
            let is_out = advice.contains("out of configuration.nix");
            let new = if is_out { options.replace(line, "") } else { format!("{options}{line}\n") };
            write("/etc/configuration.nix", new);
            sh(NIXOS_REBUILD);
        } else {
            let (place, text) = line.split_once(": ").unwrap();
            let (file, number) = place.split_once(':').unwrap();
            let old = read(file);
            let mut lines: Vec<&str> = old.lines().collect();
            lines[number.parse::<usize>().unwrap() - 1] = text;
            write(file, lines.join("\n") + "\n");
        }
    }
}

/// Runs the command, with its advice if it gives any. Says whether it did.
#[track_caller]
fn switch(command: &str) -> bool {
    let foreseen = attempt(&format!("yescryptctl {command} --dry-run"));
    let (code, advice) = attempt(&format!("yescryptctl {command}"));
    assert!(command == "disable" || foreseen.0 == code, "{foreseen:?} for {advice}");
    if code != 0 {
        assert!(advice.contains("run this again:\n"), "{advice}");
        apply(&advice);
        sh(&format!("yescryptctl {command}"));
    }
    code != 0
}

fn rules() -> String {
    sh("cat /etc/pam.d/{common-*[^cd],*password,*-auth,login} 2>/dev/null | grep -v '^#' | xargs")
}

#[test]
fn each_layout_behaves_as_before_and_comes_back() {
    BOTH_DEBIANS.run(|| {
        prepare();
        let folders = "etc/pam.d usr/share/pam-configs var/lib/pam var/cache/debconf";
        sh(&format!("tar -C / -cf /opt/stock.tar {folders} usr/sbin/pam-auth-update"));
        for Layout { name, make, later, by_hand } in layouts() {
            println!("{name}");
            sh(&format!("cd /; rm -rf {folders} usr/lib/pam.d; tar -xf /opt/stock.tar\n{make}"));
            let (stock, before) = (rules(), behaviour());
            assert_eq!(switch("enable"), by_hand);
            sh(&later);
            assert!(!rules().contains("pam_unix"), "{}", rules());
            assert_eq!(behaviour(), before);
            switch("disable");
            sh(&later);
            assert_eq!(rules(), stock);
        }
    });
}

#[test]
fn disable_brings_back_every_profile_and_never_leaves_a_stack_bare() {
    BOTH_DEBIANS.run(|| {
        prepare();
        let site = format!("{PASSWORD_ONLY}; {UPDATE} --package");
        sh(&format!("yescryptctl enable; {site}; yescryptctl enable; yescryptctl disable"));
        let (both, before) = (rules(), behaviour());
        assert!(both.contains("minlen=14") && both.contains("use_authtok"), "{both}");
        sh("yescryptctl enable");
        assert!(!rules().contains("pam_unix"), "{}", rules());
        assert_eq!(behaviour(), before);
        sh(&format!("yescryptctl disable; {UPDATE} --package"));
        assert_eq!((&rules(), &behaviour()), (&both, &before));

        sh("yescryptctl enable; mv /usr/share/pam-configs/unix /opt");
        sh("yescryptctl disable");
        // With that profile went the one that granted `nullok`.
        assert_eq!(rules(), both.replace(" nullok", ""));
        behaviour();
    });
}

#[test]
fn disable_copes_with_profiles_that_conflict_with_the_stock_one() {
    BOTH_DEBIANS.run(|| {
        prepare();
        sh(&format!(
            r"cd /usr/share/pam-configs
            sed -e '/^Password/,$d; s/^Name:/& Site/; s/ nullok//' \
                -e 's/^Priority.*/Priority: 300\nConflicts: unix/' unix > site
            {UPDATE} --enable site --remove unix"
        ));
        let before = rules();
        assert!(!read("/etc/pam.d/common-password").contains("\tpam_unix"), "{before}");
        sh("yescryptctl enable; yescryptctl disable");
        assert_eq!(rules(), before);

        sh(&format!("{PASSWORD_ONLY}; {UPDATE} --package"));
        let before = behaviour();
        sh("yescryptctl enable; rm /usr/share/pam-configs/site-pw; yescryptctl disable");
        assert_eq!(behaviour(), before);
    });
}

#[test]
fn rules_outside_the_managed_block_are_switched_too() {
    DEBIAN_12.run(|| {
        prepare();
        append("/etc/pam.d/common-session", "session optional pam_unix.so");
        assert!(!switch("enable"));
        assert!(!rules().contains("pam_unix"), "{}", rules());
    });
}

#[test]
fn setup_gives_its_advice_before_it_builds_anything() {
    DEBIAN_12.run(|| {
        prepare();
        sh(&format!("{STIG}; echo auth required pam_unix.so > /etc/pam.d/own"));
        apply(&expect("yescryptctl setup --rom-size 8M", 2, &["run this again:\n"]));
        assert_eq!(sh("find /var/lib/yescrypt -name '*.seed' -o -name '*.key'"), "");
        sh("yescryptctl setup --rom-size 8M");
        assert_eq!(read("/etc/pam.d/own"), "auth required pam_yescrypt.so\n");
    });
}

#[test]
fn hardening_of_the_unix_profile_reaches_ours() {
    BOTH_DEBIANS.run(|| {
        prepare();
        add_account("hashed", &hash("$y$j75$LdJMENpBABJJ3hIHjB1Bi.", ""));
        let unix = read("/usr/share/pam-configs/unix");
        let role = "sed -i '/pam_unix.so/s/ nullok//' /etc/pam.d/* /usr/share/pam-configs/*";
        let empty_ones = || [login("empty", ""), login("hashed", "")];
        sh("yescryptctl enable");
        assert_eq!(empty_ones(), ["SUCCESS"; 2]);
        sh(role);
        assert_eq!(empty_ones(), ["AUTH_ERR"; 2]);
        sh("yescryptctl disable");
        assert_eq!(login("empty", ""), "AUTH_ERR");

        // A stray rule makes --force start again from the profiles.
        sh(&format!(
            "yescryptctl enable; sed -i '/^auth.*yescrypt/i auth optional pam_echo.so' \
             /etc/pam.d/common-auth; {UPDATE} --force"
        ));
        assert_eq!(empty_ones(), ["AUTH_ERR"; 2]);
        sh("yescryptctl disable");
        write("/usr/share/pam-configs/unix", unix);
        sh(&format!("{UPDATE} --package; yescryptctl enable"));
        assert_eq!(empty_ones(), ["SUCCESS"; 2]);
        sh(CAC_UNIX);
        assert_eq!(empty_ones(), ["AUTH_ERR"; 2]);
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

#[test]
fn enable_takes_out_a_pam_unix_that_remediation_brought_back() {
    BOTH_DEBIANS.run(|| {
        prepare();
        sh("yescryptctl setup --rom-size 8M
            sed -i '/pam_yescrypt/s/obscure/& remember=5 minlen=9/' /etc/pam.d/common-password");
        // A copy of the profile in use names our module, and keeps what was added by hand.
        sh(&format!("{CAC_UNIX}; {UPDATE} --package; yescryptctl status"));
        assert!(rules().contains("remember=5") && rules().contains("minlen=14"), "{}", rules());
        // A tool that brings a profile of its own names pam_unix.
        let own = CAC_UNIX.replace(" unix > ", " ../pam/unix.distrib > ");
        sh(&format!("{own}; {UPDATE} --package"));
        expect("yescryptctl status", 1, &["common-password", "yescryptctl enable"]);
        sh(&format!("yescryptctl enable; {UPDATE} --package; yescryptctl status"));
        assert!(!rules().contains("pam_unix") && rules().contains("minlen=14"), "{}", rules());
        assert!(behaviour().starts_with("AUTH_ERR SUCCESS SUCCESS, AUTH_ERR, AUTH_ERR"));
        let before = field("alice");
        sh("yescryptctl rom unload --force");
        assert_eq!(pam("alice").change(&[NEW; 4]).code(), "AUTHTOK_ERR");
        assert_eq!(field("alice"), before);
    });
}

#[test]
fn the_advice_keeps_a_missing_rom_from_faillock() {
    DEBIAN_12.run(|| {
        prepare();
        sh(&layouts().into_iter().find(|layout| layout.name == "Arch").unwrap().make);
        switch("enable");
        sh("yescryptctl setup --rom-size 8M");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        sh("yescryptctl rom unload --force");
        (0..4).for_each(|_| assert_eq!(login("alice", PASSWORD), "AUTHINFO_UNAVAIL"));
        sh("yescryptctl rom load");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        (0..3).for_each(|_| assert_eq!(login("alice", "wrong"), "AUTH_ERR"));
        assert_eq!(login("alice", PASSWORD), "AUTH_ERR");
    });
}

#[test]
fn status_gives_the_line_that_spares_faillock_on_debian() {
    DEBIAN_12.run(|| {
        prepare();
        sh(&format!("{FAILLOCK_PROFILES}; {UPDATE} --package"));
        let stock = rules();
        sh("yescryptctl setup --rom-size 8M");
        let said = expect("yescryptctl status", 0, &["counts right passwords as failures"]);
        let edit = said.lines().find(|line| line.contains("common-auth:")).unwrap();
        apply(&format!("  {}", edit.trim()));
        assert!(!sh("yescryptctl enable; yescryptctl status").contains("faillock"));
        assert!(rules().contains("authinfo_unavail=die"));
        sh("yescryptctl disable");
        assert_eq!(rules(), stock);
    });
}

#[test]
fn status_names_a_nullok_that_hardening_cannot_reach() {
    DEBIAN_12.run(|| {
        prepare();
        sh("sed -i s/pam_unix.so/pam_yescrypt.so/ /etc/pam.d/common-*; yescryptctl enable
            sed -i '/pam_unix/s/ nullok//' /usr/share/pam-configs/unix");
        assert_eq!(login("empty", ""), "SUCCESS");
        let said = expect("yescryptctl status", 0, &["a profile denies it to pam_unix"]);
        sh(said.split('`').find(|command| command.starts_with("sed ")).unwrap());
        assert_eq!(login("empty", ""), "AUTH_ERR");
    });
}
