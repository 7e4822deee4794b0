//! The module in hosts of every kind, and with a helper that misbehaves.

use crate::prelude::*;

const MODULE: &str = "/usr/lib/*/security/pam_yescrypt.so";

fn whole_login() -> String {
    pam("alice").auth("wrong").auth(PASSWORD).account().call("open_session", 0).then("end").steps()
}

/// Runs steps between two looks at the host's state, which must be the same. Gives the codes.
#[track_caller]
fn as_guest(habits: &str, steps: &str) -> String {
    let report = host(&format!("{habits}; state; {steps}; state")).run();
    let states: Vec<_> = report.iter().filter(|line| line.starts_with("state")).collect();
    assert_eq!(states[0], states[1], "{habits}");
    codes(&report)
}

fn mock_helper(body: &str) {
    sh(&format!("rm -f {HELPER}"));
    write(HELPER, format!("#!/bin/bash\n{body}\n"));
    sh(&format!("chmod 755 {HELPER}"));
}

#[test]
fn odd_hosts_get_right_verdicts_and_are_left_as_they_were() {
    BOTH_DEBIANS.run(|| {
        let alice = site();
        stack("nullok");
        let change = pam("alice").change(&[PASSWORD, PASSWORD]).then("end").steps();
        let (unprivileged, in_passwd) = (format!("user {alice}"), format!("uid {alice} 0"));
        let others = read("/etc/shadow").replace(&field("alice"), "");
        for service in [false, true] {
            let _service = service.then(|| Background::service(""));
            for habits in [
                "",
                "ignore_children",
                "reap_children",
                "timer",
                "block_signals",
                "close 0; close 1; close 2",
                "close 0",
                "umask 777",
                "umask 0",
                "limit fsize 0 1000000",
                "limit nofile 12 1024",
            ] {
                assert_eq!(
                    as_guest(habits, &(whole_login() + &change)),
                    "AUTH_ERR SUCCESS SUCCESS SUCCESS SUCCESS",
                    "{habits}"
                );
            }
            for habits in [&unprivileged, &in_passwd] {
                assert_eq!(as_guest(habits, &whole_login()), "AUTH_ERR SUCCESS SUCCESS SUCCESS");
            }
        }
        assert_eq!(read("/etc/shadow").replace(&field("alice"), ""), others, "no stray bytes");
    });
}

#[test]
fn forks_threads_and_exit_handlers() {
    BOTH_DEBIANS.run(|| {
        site();
        write(CONF, "rom = main\nmemory = 64K\n");
        add_user("quick");
        assert_eq!(pam("alice").then("fork").auth(PASSWORD).code(), "SUCCESS");
        let once = pam("quick").auth(PASSWORD).then("end").steps();
        assert_eq!(host(&format!("{once}; at_exit; {once}")).code(), "SUCCESS SUCCESS");
        let mixed = pam("quick").auth("wrong").then("end").steps() + &once;
        let codes = host(&format!("threads 3 16; {mixed}; done")).code();
        assert_eq!([codes.matches("AUTH_ERR").count(), codes.matches("SUCCESS").count()], [48, 48]);

        let round = |times: u32| {
            format!("quiet on; threads {times} 1; {once}; done; quiet off; state; heap")
        };
        let report = host(&format!("{}; {}", round(20), round(1000))).run();
        let heap = |line: &String| line["heap: ".len()..].parse::<i64>().unwrap();
        assert!(
            report.len() == 4
                && report[0] == report[2]
                && heap(&report[3]) - heap(&report[1]) < 8000,
            "{report:#?}"
        );
    });
}

#[test]
fn descriptors_are_not_inherited_and_running_out_is_clean() {
    DEBIAN_12.run(|| {
        site();
        for limit in 4..16 {
            let script = pam("alice").then(&format!("limit nofile {limit} {limit}")).auth("wrong");
            let code = codes(&script.run_under("exec setpriv --bounding-set=-sys_resource"));
            // libpam itself fails if it cannot open its audit socket.
            assert!(
                code == "AUTHINFO_UNAVAIL" || code == "SYSTEM_ERR" && limit < 8,
                "{limit}: {code}"
            );
        }
        let most: u32 = sh("ulimit -Hn").parse::<u32>().unwrap().min(70_001);
        mock_helper("ls /proc/$$/fd > /tmp/descriptors; env > /tmp/environment");
        host(&format!("limit nofile {most} {most}; dup 9; dup {}", most - 1))
            .pam("alice")
            .auth("x")
            .run_under("SECRET=1 exec strace -f -o /tmp/trace -e close");
        assert_eq!(sh("grep -vx 255 /tmp/descriptors | grep -vx 10 | xargs"), "0 1 2");
        assert!(
            !read("/tmp/environment").contains("SECRET")
                && read("/tmp/trace").lines().count() < 500
        );
    });
}

#[test]
fn only_a_whole_yes_is_success() {
    DEBIAN_12.run(|| {
        site();
        let printed = |bytes: &[u8]| {
            format!(
                "printf '{}'",
                bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>()
            )
        };
        let yes = MATCH.unwrap().encode();
        let all_stacks =
            pam("alice").auth("wrong").account().change(&["new password"; 2]).then("end").steps();
        let mut bodies = vec![
            "exit 0".into(),
            "kill -9 $$".into(),
            "kill -SEGV $$".into(),
            "cat".into(),
            "yes".into(),
            printed(&Reply::Changed.encode()),
        ];
        bodies.extend((1..yes.len()).map(|length| printed(&yes[..length])));
        for at in 0..yes.len() {
            let mut damaged = yes.clone();
            damaged[at] ^= 0x40;
            bodies.push(printed(&damaged));
        }
        for body in bodies {
            mock_helper(&body);
            assert_eq!(as_guest("", &all_stacks), ["AUTHINFO_UNAVAIL"; 3].join(" "), "{body}");
        }
        // The control: the mock's whole yes does count, and only for authentication.
        mock_helper(&printed(&yes));
        assert_eq!(as_guest("", &all_stacks), "SUCCESS AUTHINFO_UNAVAIL AUTHINFO_UNAVAIL");

        sh(&format!("rm {HELPER}"));
        log::take();
        assert_eq!(
            as_guest("", &pam("alice").auth(PASSWORD).then("end").steps()),
            "AUTHINFO_UNAVAIL"
        );
        log::expect_one(&["cannot start", HELPER, "No such file"]);
    });
}

#[test]
fn a_helper_that_stalls_is_given_up() {
    DEBIAN_12.run(|| {
        stack("");
        mock_helper("exec sleep 1000");
        assert_eq!(
            as_guest("timer", &pam("root").auth("x").then("end").steps()),
            "AUTHINFO_UNAVAIL"
        );
        log::expect_one(&["timed out"]);
        // One that lingers after its reply is not left behind either.
        mock_helper(r"printf 'ysc!\1\2\1\0\0'; exec sleep 1000");
        assert_eq!(as_guest("", &pam("root").auth("x").then("end").steps()), "SUCCESS");
        expect("pgrep -f 'slee[p] 1000'", 1, &[]);
    });
}

#[test]
fn the_host_gets_no_signal_and_leaves_no_process() {
    BOTH_DEBIANS.run(|| {
        let alice = site();
        stack("nullok");
        let change = pam("alice").change(&[PASSWORD, PASSWORD]).then("end").steps();
        for steps in [whole_login() + &change, format!("user {alice}; {}", whole_login())] {
            // A blocked signal stays pending, where it can be seen.
            let report = host(&format!("block_signals; {steps}; read /proc/self/status")).run();
            assert!(codes(&report).starts_with("AUTH_ERR SUCCESS SUCCESS"));
            let status = report.last().unwrap();
            for pending in ["SigPnd", "ShdPnd"] {
                assert!(status.contains(&format!("{pending}:\t{:016}", 0)), "{status}");
            }
        }
        expect("pgrep 'pam-driver|yescrypt-helper'", 1, &[]);

        // A host that is killed takes the reaper along, which shares its descriptors.
        mock_helper("touch /tmp/started; exec cat > /dev/null");
        write("/tmp/script", pam("alice").auth("x").steps().replace(';', "\n"));
        let driver = Background::start("exec /opt/tests/pam-driver < /tmp/script");
        wait_until("the helper runs", || attempt("test -e /tmp/started").0 == 0);
        drop(driver);
        wait_until("all are gone", || attempt("pgrep -x 'pam-driver|cat'").0 == 1);
    });
}

#[test]
fn where_a_reaper_cannot_be_made_the_helper_still_starts() {
    DEBIAN_12.run(|| {
        site();
        // As under qemu-user, in which images for other processors are built.
        let refusing = "exec strace -o /tmp/trace -e clone -e inject=clone:error=EINVAL:when=1+2";
        let script = pam("alice").auth("wrong").auth(PASSWORD).account();
        assert_eq!(codes(&script.run_under(refusing)), "AUTH_ERR SUCCESS SUCCESS");
        assert_eq!(sh("grep -c 'CLEARTID.*INJECTED' /tmp/trace"), "3");
    });
}

#[test]
fn a_panic_is_a_silent_refusal() {
    DEBIAN_12.run(|| {
        sh(&format!("cp /opt/tests/panicking.so {MODULE}"));
        stack("panic");
        for call in
            ["authenticate", "setcred", "acct_mgmt", "chauthtok", "open_session", "close_session"]
        {
            assert_eq!(as_guest("", &pam("root").call(call, 0).then("end").steps()), "ABORT");
            log::expect_one(&["panicking in a clean-up"]);
        }
    });
}

#[test]
fn the_library_is_clean() {
    BOTH_DEBIANS.run(|| {
        let linked = sh(&format!("ldd -r {MODULE}"));
        assert!(
            linked.contains("libpam.so.0")
                && !linked.contains("undefined")
                && !linked.contains("libcrypt"),
            "{linked}"
        );
        let bytes = read(&sh(&format!("ls {MODULE}")));
        assert!(
            ["yescrypt-ROMhash", "Client Key", "getspnam", "shmat", "injected"]
                .iter()
                .all(|text| !bytes.contains(text))
        );

        // A thread that outlives pam_end may still run the module's destructors.
        stack("");
        drop(system_tests::libpam::Transaction::start("test", None));
        assert!(read("/proc/self/maps").contains("pam_yescrypt.so"));
    });
}

#[test]
fn only_the_six_entry_points_are_exported() {
    let module = std::path::Path::new(env!("CARGO_BIN_EXE_pam-driver"))
        .with_file_name("../release/libpam_yescrypt.so");
    let symbols = std::process::Command::new("nm")
        .args(["-D", "--defined-only", "--format=just-symbols"])
        .arg(module)
        .output()
        .unwrap();
    let expected =
        ["acct_mgmt", "authenticate", "chauthtok", "close_session", "open_session", "setcred"];
    assert_eq!(
        String::from_utf8(symbols.stdout).unwrap(),
        expected.map(|name| format!("pam_sm_{name}\n")).concat()
    );
}
