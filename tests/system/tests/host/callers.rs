//! Careless callers of the helper and of the service, and what the helper gives up before hashing.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use yescrypt_protocol::NO_SANDBOX;

use crate::prelude::*;

/// A way to get a reply to a request.
type Way<'a> = &'a dyn Fn(&[u8]) -> Option<Reply>;

#[test]
fn an_ordinary_caller_learns_of_nobody_else_and_writes_nothing() {
    DEBIAN_12.run(|| {
        let alice = site();
        add_user("bob");
        let _service = Background::service("");
        let before = read("/etc/shadow");
        // The helper's socket is one that root made, so its peer is root.
        let ways: [Way<'_>; 2] = [&|request| ask(&as_user(alice), request), &|request| {
            raw::next_reply(&raw::post(alice, request))
        }];
        for ask in ways {
            assert_eq!(ask(&raw::verify("alice", PASSWORD)), MATCH);
            for request in [
                raw::verify("bob", PASSWORD),
                raw::verify("bob", "wrong"),
                raw::verify("root", ""),
                raw::request("bob", Action::State),
                raw::request("bob", Action::LocalState),
                raw::request("", Action::Statistics),
                raw::change("alice", Some(PASSWORD), "new password"),
                raw::change("alice", None, "new password"),
                raw::change("bob", None, "new password"),
            ] {
                assert_eq!(ask(&request), Some(Reply::Denied));
            }
        }
        let verifier = format!("exec setpriv --reuid={alice} --regid=42 --clear-groups");
        assert_eq!(ask(&verifier, &raw::verify("bob", PASSWORD)), MATCH);
        assert_eq!(ask(&verifier, &raw::change("bob", None, "new password")), Some(Reply::Denied));
        assert_eq!(
            raw::next_reply(&raw::post(0, &raw::change("bob", None, "new password"))),
            Some(Reply::Denied)
        );
        assert_eq!(read("/etc/shadow"), before);
    });
}

#[test]
fn nothing_inherited_changes_a_verdict() {
    DEBIAN_12.run(|| {
        let alice = site();
        add_user("bob");
        let user = as_user(alice);
        let perl = |code: &str| format!("{user} perl -MPOSIX -e '{code}; exec @ARGV'");
        for prefix in [
            format!(
                "RUST_BACKTRACE=full RUST_MIN_STACK=1 TZ=/etc/shadow HOME=/ PATH=/usr/bin \
                 TMPDIR=/etc YESCRYPT_LIBEXECDIR=/tmp {user}"
            ),
            format!("umask 777; {user}"),
            format!("exec >&- 2>&-; {user}"),
            format!("exec 3</etc/passwd 4>/dev/null 200</; {user}"),
            format!("cd /proc/self; {user}"),
            format!("trap '' ALRM PIPE CHLD TERM; {user}"),
            format!("ulimit -S -f 0 -n 8 -v 20000 -t 1 -s 256 -d 4000; {user}"),
            perl(
                "sigprocmask(SIG_BLOCK, POSIX::SigSet->new(SIGALRM, SIGTERM)); kill ALRM => $$; \
                 kill TERM => $$",
            ),
            perl("sigprocmask(SIG_BLOCK, POSIX::SigSet->new(SIGALRM)); alarm 1"),
        ] {
            let _ = std::fs::remove_dir_all("/run/yescrypt-guesses");
            assert_eq!(ask(&prefix, &raw::verify("alice", PASSWORD)), MATCH, "{prefix}");
            assert_eq!(
                ask(&prefix, &raw::verify("alice", "wrong")),
                Some(Reply::Mismatch),
                "{prefix}"
            );
            assert_eq!(
                ask(&prefix, &raw::verify("bob", PASSWORD)),
                Some(Reply::Denied),
                "{prefix}"
            );
        }
        // Hard limits that it may be unable to lift: no answer is allowed, a wrong one is not.
        for limit in
            ["-n 4", "-n 5", "-n 8", "-v 9000", "-v 14000", "-d 600", "-f 0", "-u 1", "-s 64"]
        {
            let prefix = format!("{user} bash --norc -c 'ulimit {limit}; exec $0'");
            assert_ne!(ask(&prefix, &raw::verify("alice", "wrong")), MATCH, "{limit}");
            assert!(
                matches!(
                    ask(&prefix, &raw::verify("bob", PASSWORD)),
                    None | Some(Reply::Denied | Reply::Unavailable(_))
                ),
                "{limit}"
            );
        }
        assert_eq!(
            ask(&format!("{user} sh -c 'exec $0 --root /tmp'"), &raw::verify("alice", PASSWORD)),
            None
        );
        for input in ["< /dev/zero", "<&-", "< /etc/passwd", "< <(yes)"] {
            assert_eq!(attempt(&format!("({user} {HELPER}) {input}")), (2, String::new()));
        }
        Terminal::run(&format!("{user} {HELPER}")).see("yescrypt-helper(8)").exits(2);
    });
}

#[test]
fn broken_requests_get_no_verdict() {
    DEBIAN_12.run(|| {
        let alice = site();
        let _service = Background::service("");
        let good = raw::verify("alice", PASSWORD);
        let with = |at: usize, byte: u8| [&good[..at], &[byte], &good[at + 1..]].concat();
        let mut requests: Vec<Vec<u8>> =
            (0..good.len()).step_by(3).map(|length| good[..length].to_vec()).collect();
        requests.extend([
            with(0, b'x'),
            with(4, 2),
            with(5, 99),
            with(7, 0xff),
            with(good.len() - 1, 0),
            vec![0xff; 100_000],
        ]);
        requests.extend([
            raw::verify("alice", &"x".repeat(512)),
            raw::verify(&"a".repeat(1025), "x"),
            raw::verify("alice\0x", PASSWORD),
        ]);
        for request in requests {
            let socket = raw::post(alice, &request);
            let _ = socket.shutdown(std::net::Shutdown::Write);
            for reply in [ask(&as_user(alice), &request), raw::next_reply(&socket)] {
                assert!(
                    matches!(reply, None | Some(Reply::Unavailable(_))),
                    "{reply:?} to {request:?}"
                );
            }
        }

        // One guess for each helper, however many follow.
        let helper = raw::Helper::start(&as_user(alice))
            .send(&[raw::verify("alice", "wrong"), good.clone()].concat());
        assert_eq!(
            [raw::next_reply(&helper.socket), helper.finish()],
            [Some(Reply::Mismatch), None]
        );
        // An endless trickle is cut off.
        let mut helper = raw::Helper::start(&as_user(alice)).send(&with(7, 8));
        wait_until("the helper gives up", || helper.socket.write(b"x").is_err());
        assert_eq!(helper.finish(), None);
    });
}

/// Twelve wrong guesses at once: five are free, and the other seven take two seconds each.
fn guesses_are_slowed(ask: &(dyn Fn(u32, &[u8]) -> Option<Reply> + Sync), alice: u32, bob: u32) {
    let right = raw::verify("alice", PASSWORD);
    (0..20).for_each(|_| assert_eq!(ask(alice, &right), MATCH));
    log::take();
    let start = Instant::now();
    std::thread::scope(|scope| {
        let guess =
            || assert_eq!(ask(alice, &raw::verify("alice", "wrong")), Some(Reply::Mismatch));
        let guesses: Vec<_> = (0..12).map(|_| scope.spawn(guess)).collect();
        wait_until("the free guesses are spent", || {
            guesses.iter().filter(|guess| guess.is_finished()).count() >= 5
        });
        let own = scope.spawn(|| assert_eq!(ask(alice, &right), MATCH));
        for _ in 0..8 {
            assert_eq!(ask(0, &raw::verify("alice", "wrong")), Some(Reply::Mismatch));
            assert_eq!(ask(bob, &raw::verify("bob", PASSWORD)), MATCH);
            assert_eq!(
                host(&format!("groups 42; uid {alice} {alice}")).pam("alice").auth(PASSWORD).code(),
                "SUCCESS"
            );
        }
        assert!(
            guesses.iter().any(|guess| !guess.is_finished()),
            "the others did not wait behind the guesses"
        );
        own.join().unwrap();
    });
    assert!(start.elapsed() > Duration::from_secs(13));
    assert_eq!(
        log::take()
            .iter()
            .filter(|line| line.contains("password check failed for user (alice)"))
            .count(),
        12
    );
}

#[test]
fn guesses_at_the_helper_are_slowed() {
    DEBIAN_12.run(|| {
        let (alice, bob) = (site(), add_user("bob"));
        guesses_are_slowed(&|uid, request| ask(&as_user(uid), request), alice, bob);
    });
}

#[test]
fn guesses_at_the_service_are_slowed() {
    DEBIAN_12.run(|| {
        let (alice, bob) = (site(), add_user("bob"));
        let _service = Background::service("");
        guesses_are_slowed(&|uid, request| raw::next_reply(&raw::post(uid, request)), alice, bob);
    });
}

#[test]
fn the_helper_hashes_with_no_privilege_and_cannot_be_touched() {
    BOTH_DEBIANS.run(|| {
        let alice = site();
        write(CONF, "rom = main\nkey = main\nmemory = 256M\ntime = 8\n");
        add_user("slow");
        sh(&format!("usermod -p '{}' alice", field("slow")));
        let helper = raw::Helper::start(&format!("ulimit -Sc hard; {}", as_user(alice)))
            .send(&raw::verify("alice", PASSWORD));
        let pid = helper.child.id();
        let about = |file: &str| read(&format!("/proc/{pid}/{file}"));
        wait_until("it hashes", || about("smaps").contains(" hg"));
        sh(&format!("kill -STOP {pid}"));

        let status = about("status").replace('\t', " ");
        for line in [
            "Uid: 0 0 0 0",
            "Gid: 0 0 0 0",
            "CapPrm: 0000000000000000",
            "CapEff: 0000000000000000",
            "NoNewPrivs: 1",
        ] {
            assert!(status.contains(line), "{line} in {status}");
        }
        let filters = |status: &str| yescrypt_machine::field(status, "Seccomp_filters").unwrap();
        assert_eq!(filters(&status), filters(&read("/proc/self/status")) + 1);
        assert!(about("limits").lines().any(
            |line| line.starts_with("Max core") && line.split_whitespace().nth(5) == Some("0")
        ));
        let rom = sh(&format!("sed -n '/SYSV7965730a/,/VmFlags/p' /proc/{pid}/smaps"));
        assert!(rom.contains(" r--s ") && rom.contains(" dd") && !rom.contains(" mw"), "{rom}");
        let open = sh(&format!("ls -l /proc/{pid}/fd"));
        assert!(!open.contains("/etc") && !open.contains("/var"), "{open}");
        for reach in [format!("kill -0 {pid}"), format!("cat /proc/{pid}/maps")] {
            assert_ne!(attempt(&format!("{} {reach}", as_user(alice))).0, 0);
        }
        // Stopped, it holds nothing that root waits for.
        write(CONF, "memory = 1M");
        assert_eq!(
            pam("alice").auth(PASSWORD).then("end").pam("root").change(&[PASSWORD; 2]).code(),
            "SUCCESS SUCCESS"
        );

        sh(&format!("kill -CONT {pid}"));
        assert_eq!(helper.finish(), MATCH);
    });
}

#[test]
fn a_check_before_a_rehash_is_confined_too() {
    DEBIAN_12.run(|| {
        site();
        append(CONF, "rehash = yes");
        let old = hash("$6$rounds=3000000$salt", PASSWORD);
        add_account("bob", &old);
        let helper = raw::Helper::start("exec").send(&raw::verify("bob", "wrong"));
        let child = format!("cat /proc/$(pgrep -P {})/status", helper.child.id());
        wait_until("a child checks with no capability and no new privileges", || {
            let status = attempt(&child).1.replace('\t', " ");
            status.contains("CapEff: 0000000000000000") && status.contains("NoNewPrivs: 1")
        });
        assert_eq!(helper.finish(), Some(Reply::Mismatch));
        assert_eq!(field("bob"), old);

        // A wrong password costs no memory for the account files.
        sh("usermod -p \"$(echo right | yescryptctl hash --setting '$6$salt')\" bob
            seq -f 'u%.0f:!:1:0:99999:7:::' 2000000 >> /etc/shadow");
        let traced = "exec strace -f -o /tmp/trace -e trace=read";
        assert_eq!(ask(traced, &raw::verify("bob", "wrong")), Some(Reply::Mismatch));
        let bytes: u64 = sh("awk '{ sum += $NF } END { print sum }' /tmp/trace").parse().unwrap();
        assert!(bytes < 1 << 20, "it read {bytes} bytes");
    });
}

#[test]
fn a_crash_leaves_no_core() {
    DEBIAN_12.run(|| {
        site();
        // Root's own helper, which the kernel would let dump. A stack this small overflows.
        let crash = |program: &str| {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
            let mut shell = std::process::Command::new("bash");
            let limits = "cd /tmp; ulimit -Sc hard; ulimit -s 100";
            shell.args([
                "-c",
                &format!("{limits}; exec setpriv --bounding-set=-sys_resource {program}"),
            ]);
            ours.shutdown(std::net::Shutdown::Write).unwrap();
            let status = shell.stdin(std::os::fd::OwnedFd::from(theirs)).status().unwrap();
            (status.signal().is_some(), status.core_dumped())
        };
        assert_eq!(
            crash("sh -c 'kill -SEGV $$'"),
            (true, true),
            "this machine dumps no cores at all"
        );
        assert_eq!(crash(HELPER), (true, false));
    });
}

#[test]
fn the_sandbox_comes_before_the_hash_and_its_absence_locks_nobody_out() {
    DEBIAN_12.run(|| {
        let alice = site();
        let trace = |options: &str| format!("exec strace -o /tmp/trace -u alice {options}");
        assert_eq!(ask(&trace(""), &raw::verify("alice", PASSWORD)), MATCH);
        let calls = read("/tmp/trace");
        let at = |text: &str| calls.find(text).unwrap_or_else(|| panic!("no {text} in {calls}"));
        assert!(
            at("PR_SET_DUMPABLE") < at("ysc?")
                && at("setresuid") < at("/etc/shadow")
                && at("setresuid") < at("main.key")
        );
        assert!(
            at("capset") < at("PR_SET_SECCOMP") && at("PR_SET_SECCOMP") < at("MADV_POPULATE_WRITE")
        );
        assert!(
            !calls[at("PR_SET_SECCOMP")..].contains("EPERM"),
            "the filter refused something: {calls}"
        );

        let without = trace("-e inject=prctl,capset,close_range:error=ENOSYS");
        log::take();
        assert_eq!(ask(&without, &raw::verify("alice", PASSWORD)), MATCH);
        log::expect_one(&["err", NO_SANDBOX]);
        let probe = raw::request("alice", Action::Probe);
        assert_eq!(ask("exec", &probe), Some(Reply::Mismatch));
        let warning = ask("exec strace -o /tmp/trace -e inject=prctl:error=EINVAL", &probe);
        assert!(matches!(warning, Some(Reply::Unavailable(why)) if why.starts_with(NO_SANDBOX)));
        assert_eq!(ask(&without, &raw::verify("alice", "wrong")), Some(Reply::Mismatch));
        // With nowhere to count guesses, it still answers.
        sh("rm -r /run/yescrypt-guesses; mount -o remount,ro /run");
        assert_eq!(ask(&as_user(alice), &raw::verify("alice", PASSWORD)), MATCH);
    });
}
