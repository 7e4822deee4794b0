//! `enable` and `disable`.

use crate::layouts::CAC_UNIX;
use crate::lifecycle::{logins_are_sound, with_root_password};
use crate::prelude::*;

pub const UPDATE: &str = "DEBIAN_FRONTEND=noninteractive pam-auth-update";
/// With any such profile selected, pam-auth-update accepts a stack that checks no password.
pub const EXTRA: &str = "Name: Extra\nDefault: yes\nPriority: 0\nAuth-Type: Additional\n\
    Auth:\n\toptional pam_echo.so\n";

fn rules() -> String {
    sh("cd /etc/pam.d; grep -hv '^#' common-{auth,account,password,session,*active} | xargs")
}

#[test]
fn switching_keeps_the_administrators_arguments() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        sh("sed -i 's/ nullok//' /etc/pam.d/common-auth; sed -i 's/obscure yescrypt$/& \
            remember=3/' /etc/pam.d/common-password; passwd -d root");
        let edited = sh("grep -hv '^#' /etc/pam.d/common-* | xargs");
        for (command, module) in
            [("enable", "pam_yescrypt"), ("disable", "pam_unix"), ("enable", "pam_yescrypt")]
        {
            // Any package may run pam-auth-update later.
            sh(&format!(
                "yescryptctl {command}; DEBIAN_FRONTEND=noninteractive pam-auth-update --package"
            ));
            assert_eq!(
                sh("grep -hv '^#' /etc/pam.d/common-* | xargs"),
                edited.replace("pam_unix", module)
            );
            assert_eq!(login("root", ""), "AUTH_ERR");
            logins_are_sound();
        }
        write("/etc/pam.d/own", "auth required pam_yescrypt.so\n");
        expect("yescryptctl disable", 2, &["/etc/pam.d/own:1: auth required pam_unix.so"]);
    });
}

#[test]
fn a_rule_that_the_administrator_moved_stays_as_it_is() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        sh("yescryptctl enable; passwd -d root");
        sh("sed -i -e /^auth.*pam_yescrypt/d -e '1i auth sufficient pam_unix.so' \
            /etc/pam.d/common-auth");
        assert_eq!(login("root", ""), "AUTH_ERR");
        let moved = read("/etc/pam.d/common-auth");
        sh("yescryptctl disable");
        assert_eq!(read("/etc/pam.d/common-auth"), moved);
        assert_eq!(login("root", ""), "AUTH_ERR");
        logins_are_sound();
    });
}

/// Every way of running pam-auth-update, on a stock host and on a protected one.
#[test]
fn pam_auth_update_does_to_us_what_it_does_to_pam_unix() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        write(CONF, "memory = 1M\nrefusal_time = 0\n");
        write("/usr/share/pam-configs/extra", EXTRA);
        sh(&format!(
            "{UPDATE} --package; sed -i 's/ nullok/ nodelay/' /etc/pam.d/common-auth
            sed -i '/^password/s/obscure/& remember=5/' /etc/pam.d/common-password"
        ));
        let menu = r"printf '1 2\n' | DEBIAN_FRONTEND=teletype pam-auth-update";
        let by_hand =
            "sed -i '/^auth.*success=1/i auth optional pam_echo.so' /etc/pam.d/common-auth";
        let uses = [
            format!("{UPDATE} --disable yescrypt"),
            format!("{UPDATE} --remove yescrypt"),
            format!("{UPDATE} --remove extra; {UPDATE} --enable mkhomedir"),
            menu.into(),
            "DEBIAN_FRONTEND=noninteractive dpkg-reconfigure libpam-runtime".into(),
            format!("{UPDATE} --disable unix; {UPDATE} --enable unix"),
            format!("{by_hand}; {UPDATE} --package"),
            format!("{UPDATE} --force"),
        ];
        let run_all = || {
            let after = |command: &String| {
                sh(command);
                logins_are_sound();
                rules().replace(" follow_profile", "").replace("pam_yescrypt", "pam_unix")
            };
            uses.iter().map(after).collect::<Vec<_>>()
        };
        let files = "etc/pam.d var/lib/pam var/cache/debconf";
        sh(&format!("tar -C / -cf /opt/stock.tar {files}"));
        let stock = run_all();
        sh("tar -C / -xf /opt/stock.tar; yescryptctl setup --rom-size 8M");
        logins_are_sound();
        assert!(field("alice").contains("$KEY."));
        assert_eq!(run_all(), stock);
    });
}

#[test]
fn with_no_tool_it_prints_the_lines() {
    DEBIAN_12.run(|| {
        with_root_password();
        sh("rm /usr/sbin/pam-auth-update");
        expect(
            "yescryptctl enable",
            2,
            &["/etc/pam.d/common-auth:17: auth [success=1 default=ignore] pam_yescrypt.so nullok"],
        );
        expect(
            "sed -i s/pam_unix/pam_yescrypt/ /etc/pam.d/common-*; yescryptctl enable",
            0,
            &["Done: prove"],
        );
        logins_are_sound();
    });
}

/// Makes the stacks as release 0.1.0 or 0.2.0 left them, with a profile of its own in place of
/// `former`. The first gave `nullok` alone.
pub fn as_an_earlier_release(nullok: &str, former: &str) -> String {
    let record = match former {
        "unix" => String::new(),
        _ => format!(
            "printf 'format = 1\\nprofile = {former}\\n' > /var/lib/yescrypt/pam-auth-update"
        ),
    };
    format!(
        r"cd /usr/share/pam-configs
        sed -e 's/pam_unix/pam_yescrypt/; s/nullok/{nullok}/; s/^Name:/& Earlier/' \
            -e 's/^Default.*/Default: no\nConflicts: unix/' unix > yescrypt
        {UPDATE} --enable yescrypt --remove {former}; echo {former} >> /var/lib/pam/seen
        sed -i 's/ nullok\( follow_profile\)\?/ nodelay/' /etc/pam.d/common-auth
        sed -i '/^password/s/obscure yescrypt/& remember=5/' /etc/pam.d/common-password
        {record}"
    )
}

#[test]
fn a_host_of_an_earlier_release_moves_over_with_its_arguments() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        write(CONF, "memory = 1M\nrefusal_time = 0\n");
        write("/usr/share/pam-configs/extra", EXTRA);
        let files = "etc/pam.d usr/share/pam-configs var/lib/pam var/cache/debconf";
        sh(&format!("{UPDATE} --package; passwd -d root; tar -C / -cf /opt/stock.tar {files}"));
        for (nullok, former, first) in [
            ("nullok", "unix", "enable"),
            ("nullok follow_profile", "cac_unix", "enable"),
            ("nullok follow_profile", "unix", "disable"),
        ] {
            sh(&format!("cd /; rm -r {files}; tar -xf /opt/stock.tar"));
            if former == "cac_unix" {
                sh(&format!("{CAC_UNIX}; {UPDATE} --package"));
            }
            sh(&as_an_earlier_release(nullok, former));
            let before = rules();
            expect("yescryptctl status", 0, &["could take pam_yescrypt out"]);
            sh(&format!("yescryptctl {first}; test ! -e /usr/share/pam-configs/yescrypt"));
            assert_eq!(rules().replace("pam_unix", "pam_yescrypt"), before);
            let selected = sh("echo get libpam-runtime/profiles | debconf-communicate");
            assert!(selected.contains(former) && !selected.contains("yescrypt"), "{selected}");
            sh(&format!("yescryptctl enable; {UPDATE} --remove yescrypt; {UPDATE} --package"));
            assert!(rules().contains("remember=5") && !rules().contains("pam_unix"), "{}", rules());
            assert_eq!(rules().contains("minlen=14"), former == "cac_unix");
            assert_eq!(login("root", ""), "AUTH_ERR");
            // Over an edited stack, the selection comes from debconf.
            sh(&format!(
                "sed -i '/^auth.*success=1/i auth optional pam_echo.so' /etc/pam.d/common-auth
                {UPDATE} --force; grep -x 'Module: {former}' /var/lib/pam/auth; yescryptctl disable"
            ));
            logins_are_sound();
            assert_eq!(sh("dpkg-divert --list '*pam-configs*'"), "");
        }
    });
}

#[test]
fn disable_finds_a_machine_that_was_left_open() {
    DEBIAN_12.run(|| {
        with_root_password();
        write("/usr/share/pam-configs/extra", EXTRA);
        sh(&format!("{UPDATE} --package; yescryptctl enable; {UPDATE} --disable unix"));
        expect("yescryptctl disable", 2, &["lets in a wrong password", "--enable unix"]);
        sh(&format!(
            "{UPDATE} --enable unix; yescryptctl disable; grep pam_unix /var/lib/pam/auth"
        ));
        logins_are_sound();
    });
}

#[test]
fn after_a_rescue_by_hand_no_selection_is_left_to_open_the_machine() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        let update = "DEBIAN_FRONTEND=noninteractive pam-auth-update";
        sh(&format!("{update} --enable mkhomedir; sed -i 's/ nullok//' /etc/pam.d/common-auth"));
        let stock = rules();
        let rescue = |files| {
            sh(&format!("yescryptctl enable; sed -i s/pam_yescrypt/pam_unix/ /etc/pam.d/{files}"))
        };
        rescue("common-*");
        for files in ["common-*", "common-auth"] {
            rescue(files);
            sh("yescryptctl disable; ! grep yescrypt /var/lib/pam/auth");
            assert_eq!(rules(), stock);
        }

        // A rule of the administrator's own neither gives its arguments nor takes any.
        let own = "auth optional pam_unix.so nullok";
        rescue("common-*");
        let auth = "/etc/pam.d/common-auth";
        sh(&format!(r"sed -i -e '1i {own}' -e '/pam_permit/a {own}' -e '$a # caf\xe9' {auth}"));
        let edited = rules();
        sh("dpkg-deb -e /opt/tests/libpam-yescrypt.deb /tmp/control");
        expect("DPKG_ROOT=/ /tmp/control/prerm remove", 1, &["yescryptctl disable"]);
        sh("yescryptctl disable; DPKG_ROOT=/ /tmp/control/prerm remove");
        assert_eq!(rules(), edited);
        sh(&format!(r"grep -q $'caf\xe9' {auth}; sed -i '/{own}/d' {auth}"));

        // Other edits stay too.
        rescue("common-*");
        sh("sed -i '/pam_unix/i auth optional pam_echo.so' /etc/pam.d/common-auth");
        sh("yescryptctl disable; grep pam_echo /etc/pam.d/common-auth");
        expect("yescryptctl disable", 0, &["No PAM service uses"]);
        sh("echo auth required pam_yescrypt.so > /etc/pam.d/common-auth.pam-old
            DPKG_ROOT=/ /tmp/control/prerm remove");
        sh(&format!("{update} --force; ! grep pam_yescrypt /etc/pam.d/common-auth"));
        logins_are_sound();
    });
}

const SWITCH_STATE: &str = "cat /etc/pam.d/common-* /var/lib/pam/[!s]* /var/lib/pam/session*
    ls -A /usr/share/pam-configs; cat /usr/share/pam-configs/unix; dpkg-divert --list '*pam-c*'
    echo get libpam-runtime/profiles | debconf-communicate -f noninteractive";

/// Runs a command that is killed in place of its `nth` rename. Says whether it got that far.
fn is_killed(command: &str, nth: u32) -> bool {
    let renames = "?rename,?renameat,renameat2";
    let strace = format!("strace -o /dev/null -e inject={renames}:signal=KILL:when={nth}");
    attempt(&format!("{strace} yescryptctl {command}")).0 != 0
}

#[test]
fn a_kill_at_any_step_brings_no_nullok_back_and_the_next_run_finishes() {
    DEBIAN_12.run(|| {
        with_root_password();
        write(CONF, "memory = 1M\n");
        sh("sed -i 's/ nullok/ nodelay/' /etc/pam.d/common-auth; passwd -d root");
        let after =
            |command: &str| sh(&format!("yescryptctl {command} >/dev/null; {SWITCH_STATE}"));
        let (enabled, disabled) = (after("enable"), after("disable"));
        for nth in 1.. {
            let mut kills = 0;
            for (command, wanted) in [("enable", &enabled), ("disable", &disabled)] {
                kills += u32::from(is_killed(command, nth));
                // pam-auth-update would take a temporary file for a profile.
                assert_eq!(sh("find /usr/share/pam-configs -name '.*'"), "");
                if nth % 3 == 1 {
                    sh(&format!("{UPDATE} --package"));
                }
                assert_eq!([login("root", ""), login("alice", PASSWORD)], ["AUTH_ERR", "SUCCESS"]);
                assert_eq!(&after(command), wanted, "{command}, killed at {nth}");
            }
            if kills == 0 {
                return assert!(nth > 10, "strace killed nothing after step {nth}");
            }
        }
    });
}

#[test]
fn disable_works_once_a_full_disk_has_room_again() {
    DEBIAN_12.run(|| {
        with_root_password();
        sh("mkdir /opt/var; mount -t tmpfs -o size=32M tmpfs /opt/var; cd /var
            cp -a --parents lib/pam lib/yescrypt lib/dpkg cache/debconf /opt/var
            mount --move /opt/var /var; yescryptctl enable; yescryptctl disable");
        let stock = sh(SWITCH_STATE);
        let mut failures = 0;
        for free in [0, 4, 8, 20, 40] {
            sh(&format!(
                "yescryptctl enable; cat /dev/zero > /var/full || truncate -s -{free}K /var/full"
            ));
            let (code, said) = attempt("yescryptctl disable");
            assert!(
                code == 0 || !read("/etc/pam.d/common-auth").contains("pam_unix"),
                "{free}: {said}"
            );
            failures += code;
            logins_are_sound();
            sh("rm /var/full; yescryptctl disable");
            assert_eq!(sh(SWITCH_STATE), stock, "{free}");
        }
        assert_ne!(failures, 0);
    });
}

#[test]
fn enable_repairs_a_stack_that_lets_anyone_in() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        write("/usr/share/pam-configs/extra", EXTRA);
        write("/etc/pam.d/own", "auth required pam_yescrypt.so\n");
        // A proof that fails is no reason to open the machine again.
        for (conf, code) in [("", 0), ("memory = 16", 2)] {
            sh(&format!("{UPDATE} --package; yescryptctl enable; {UPDATE} --disable unix"));
            assert_eq!(login("root", "anything"), "SUCCESS");
            expect("yescryptctl prove --as-is", 1, &["common-auth lets in a wrong password"]);
            write(CONF, conf);
            expect("yescryptctl enable", code, &["back in the shared stacks"]);
            logins_are_sound();
        }
    });
}

#[test]
fn the_proof_leaves_no_trace() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        sh("mkdir /var/log/faillock; cd /etc/pam.d
            echo 'dir = /var/log/faillock' >> /etc/security/faillock.conf
            sed -i 's/obscure/& remember=3/' common-password
            sed -i -e '1i auth optional pam_faillock.so authfail' \\
                -e '1i auth optional pam_faillock.so authfail dir=/var/log/absent' common-auth
            yescryptctl enable; touch /opt/before");
        let traces = "find /etc /var /run /tmp -newer /opt/before; find /var/log/faillock -type f";
        log::take();
        expect("yescryptctl enable; yescryptctl prove --as-is", 0, &["Done: prove"]);
        let confined = "setpriv --bounding-set=-sys_admin yescryptctl enable";
        expect(confined, 0, &["without a mount namespace"]);
        assert_eq!(sh(traces), "");
        assert!(!std::path::Path::new("/var/log/absent").exists());
        let lines = log::take();
        assert!(lines.iter().all(|line| line.contains(" yescryptctl: ")), "{lines:#?}");

        // The control: a real failure does leave a tally.
        login("alice", "wrong");
        assert!(sh(traces).contains("/var/log/faillock/alice"));
    });
}

#[test]
fn the_proof_covers_a_change_and_names_what_stops_it() {
    DEBIAN_12.run(|| {
        with_root_password();
        let stock = sh(SWITCH_STATE);
        let no_proc = "unshare --mount sh -c 'umount -l /proc; yescryptctl enable'";
        expect(no_proc, 2, &["/proc is not mounted", "mount -t proc"]);
        assert_eq!(sh(SWITCH_STATE), stock);
        let confined = "setpriv --bounding-set -sys_admin yescryptctl status";
        expect(confined, 0, &["without a mount namespace", "not everything could be tried"]);

        sh("sed -i '/^password/s/obscure/& use_authtok/' /etc/pam.d/common-password");
        expect("yescryptctl enable", 2, &["rolled back", "cannot change a password"]);
        sh("yescryptctl enable --force; yescryptctl prove --as-is");
        sh("sed -i '1i auth required pam_exec.so /bin/sleep 100' /etc/pam.d/common-auth");
        expect("yescryptctl prove --as-is", 1, &["common-auth gave no answer in time"]);
    });
}
