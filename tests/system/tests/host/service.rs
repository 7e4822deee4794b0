//! `yescryptd`. The compliance suite runs through it too.

use std::sync::atomic::{AtomicBool, Ordering};

use system_tests::libpam::authenticate;
use yescrypt_machine::field as number;

use crate::prelude::*;

/// Asks the service itself, since `status` would wait its turn for real checks.
fn statistic(name: &str) -> u64 {
    let start = std::time::Instant::now();
    let reply = raw::next_reply(&raw::post(0, &raw::request("", Action::Statistics)));
    let Some(Reply::Statistics(text)) = reply else {
        panic!("{reply:?} after {:?}: {:#?}", start.elapsed(), log::take())
    };
    number(&text.replace(' ', "\n").replace('=', " "), name).unwrap()
}

#[test]
fn it_serves_hosts_that_the_helper_cannot() {
    BOTH_DEBIANS.run(|| {
        let alice = site();
        let _service = Background::service("");
        expect("/usr/libexec/yescryptd", 1, &["already serves"]);
        let locker = host(&format!("user {alice}; no_new_privs"))
            .pam("alice")
            .auth("wrong")
            .auth(PASSWORD)
            .account();
        assert_eq!(locker.code(), "AUTH_ERR SUCCESS SUCCESS");
        assert_eq!(codes(&pam("alice").auth(PASSWORD).run_under("exec unshare --ipc")), "SUCCESS");
        assert_eq!([statistic("checks"), statistic("wrong"), statistic("queued")], [3, 1, 0]);
        expect("yescryptctl status --json || true", 0, &["\"checks\": 3,", "\"wrong\": 1"]);
        expect(
            "yescryptctl status || true",
            0,
            &["checks/s, latency p50", "0 queued", "0 for overload"],
        );

        sh("yescryptctl rom unload --force");
        log::take();
        assert_eq!(locker.code(), "AUTHINFO_UNAVAIL AUTHINFO_UNAVAIL SUCCESS");
        assert!(log::take().concat().contains("yescryptctl rom load main"));
    });
}

#[test]
fn a_chroot_that_shares_run_has_its_own_accounts() {
    DEBIAN_12.run(|| {
        site();
        let _service = Background::service("");
        sh(&format!(
            "mkdir /tmp/root; mount --bind / /tmp/root; mount --bind /run /tmp/root/run; cp -a \
             /etc /tmp/etc; mount --bind /tmp/etc /tmp/root/etc
            chroot /tmp/root usermod -p '{}' alice",
            hash("", "the chroot")
        ));
        assert_eq!(
            codes(
                &pam("alice").auth(PASSWORD).auth("the chroot").run_under("exec chroot /tmp/root")
            ),
            "AUTH_ERR SUCCESS"
        );
        assert_eq!(statistic("checks"), 0);
    });
}

#[test]
fn a_socket_that_root_does_not_serve_is_not_used() {
    DEBIAN_12.run(|| {
        let alice = site();
        sh("mkdir -m 777 /run/yescrypt");
        let always_yes = r#"use Socket; socket S, AF_UNIX, SOCK_STREAM, 0;
            bind S, pack_sockaddr_un "/run/yescrypt/socket"; listen S, 5;
            while (accept C, S) {
                sysread C, $r, 4096 and print STDERR "got a request"
                    and syswrite C, "ysc!\1\2\1\0\0";
                close C
            }"#;
        let _mock =
            Background::start(&format!("{} perl -e '{always_yes}' 2>/tmp/heard", as_user(alice)));
        wait_until("the mock listens", || {
            std::os::unix::net::UnixStream::connect(yescrypt_protocol::SOCKET).is_ok()
        });
        assert_eq!(
            (login("alice", "wrong"), read("/tmp/heard")),
            ("AUTH_ERR".into(), String::new())
        );
    });
}

#[test]
fn it_follows_every_change_and_never_writes() {
    DEBIAN_12.run(|| {
        site();
        let service = Background::service("");
        let served = |user: &str, password: &str| {
            raw::next_reply(&raw::post(0, &raw::verify(user, password)))
        };
        assert_eq!(served("alice", PASSWORD), MATCH);
        assert_eq!(pam("alice").change(&["new password"; 2]).code(), "SUCCESS");
        assert_eq!(
            [served("alice", PASSWORD), served("alice", "new password")],
            [Some(Reply::Mismatch), MATCH]
        );
        sh("yescryptctl key create next; yescryptctl key apply next --force; \
             yescryptctl key remove main");
        assert_eq!(served("alice", "new password"), MATCH);

        assert!(read(&service.proc("maps")).contains("SYSV"));
        sh("yescryptctl rom unload --force");
        assert!(matches!(served("alice", "new password"), Some(Reply::Unavailable(_))));
        wait_until("it lets go of the ROM", || !read(&service.proc("maps")).contains("SYSV"));
        sh("yescryptctl rom load");
        assert_eq!(served("alice", "new password"), MATCH);

        append(CONF, "rehash = yes");
        add_account("old", &hash("$6$saltsalt", PASSWORD));
        assert_eq!(served("old", PASSWORD), Some(Reply::Match { rehash_due: true }));
        assert!(field("old").starts_with("$6$"));
        assert!(login("old", PASSWORD) == "SUCCESS" && field("old").contains("$KEY."));

        // A hash beyond its memory goes to the helper.
        add_account("costly", &hash("$y$j9T$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD));
        write(CONF, "service_memory = 4M");
        let reply = served("costly", PASSWORD);
        assert!(matches!(reply, Some(Reply::Unavailable(why)) if why.contains("service_memory")));
        assert_eq!(
            [login("costly", PASSWORD), login("nemo", PASSWORD)],
            ["SUCCESS", "USER_UNKNOWN"]
        );
    });
}

#[test]
fn killing_it_under_load_fails_no_login() {
    DEBIAN_12.run(|| {
        site();
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            for (typed, code) in [(PASSWORD, "SUCCESS"), ("wrong", "AUTH_ERR")].repeat(3) {
                let done = &done;
                scope.spawn(move || {
                    while !done.load(Ordering::Relaxed) {
                        assert_eq!(authenticate("test", "alice", typed), code)
                    }
                });
            }
            for _ in 0..15 {
                let _service = Background::service("");
                wait_until("it is busy", || statistic("checks") > 10);
            }
            done.store(true, Ordering::Relaxed);
        });
    });
}

#[test]
fn silent_and_greedy_clients_delay_nobody() {
    DEBIAN_12.run(|| {
        let (alice, bob) = (site(), add_user("bob"));
        write(CONF, "memory = 16M\nverify_groups = bob");
        add_user("costly");
        let _service = Background::service("");
        let others_are_served = || {
            assert_eq!(raw::next_reply(&raw::post(0, &raw::verify("alice", PASSWORD))), MATCH);
            assert_eq!(raw::next_reply(&raw::post(alice, &raw::verify("alice", PASSWORD))), MATCH);
        };
        let silent: Vec<_> = (0..600)
            .map(|count| raw::post(bob, &raw::verify("bob", PASSWORD)[..count % 20]))
            .collect();
        others_are_served();
        silent.iter().for_each(|socket| assert_eq!(raw::next_reply(socket), None));

        let request = raw::verify("costly", PASSWORD);
        let mut greedy = Vec::new();
        while greedy.len() % 200 != 199 || statistic("overloaded") == 0 {
            greedy.push(raw::post(bob, &request));
        }
        others_are_served();
        assert!(statistic("queued") > 20, "they waited behind the flood");
        assert!(
            greedy
                .iter()
                .map(raw::next_reply)
                .all(|reply| reply == MATCH || reply == Some(Reply::Overloaded))
        );
        expect("yescryptctl status || true", 0, &["refused for load"]);
    });
}

#[test]
fn a_flood_through_su_sudo_and_passwd_waits_in_its_own_users_line() {
    DEBIAN_12.run(|| {
        set_up();
        let bob = add_user("bob");
        write(CONF, "rom = main\nkey = main\nmemory = 16M\ntime = 2\n");
        let flooder = add_user("flooder");
        write("/etc/sudoers.d/flooder", "flooder ALL = ALL\n");
        // With so few descriptors, 50 requests fill the queue. The priority keeps a busy machine
        // from stalling the one worker, which would send everyone to the helper.
        let start = "ulimit -n 1000; exec nice -n -10 taskset 1 /usr/libexec/yescryptd";
        let _service = Background::service(start);
        let (mut flood, start) = (Vec::new(), std::time::Instant::now());
        while statistic("overloaded") == 0 {
            assert!(start.elapsed().as_secs() < 120, "the flooder's own line never filled");
            for program in ["su flooder", "sudo -S true", "passwd"].repeat(4) {
                let command = format!("{} {program} <<< wrong &> /dev/null", as_user(flooder));
                flood.push(Background::start(&command));
            }
        }
        let before = statistic("checks");
        assert_eq!(authenticate("test", "alice", PASSWORD), "SUCCESS");
        assert!(statistic("checks") - before < 12, "root waited behind the flood");
        sh(&format!("{} su alice -c true <<< '{PASSWORD}'", as_user(bob)));
        assert!(statistic("queued") > 10, "bob waited behind the flood");
    });
}

#[test]
fn a_service_that_cannot_work_says_so_and_stands_aside() {
    DEBIAN_12.run(|| {
        let _service = crate::varlink::serving("ulimit -n 19");
        for request in [raw::verify("alice", PASSWORD), raw::request("", Action::Statistics)] {
            let reply = raw::next_reply(&raw::post(0, &request));
            assert!(matches!(reply, Some(Reply::Unavailable(why)) if why.contains("LimitNOFILE")));
        }
        log::expect_one(&["err yescryptd", "stands aside", "19 files"]);
        assert_eq!(
            pam("alice").auth("wrong").auth(PASSWORD).account().code(),
            "AUTH_ERR SUCCESS SUCCESS"
        );
        let refusal = yescrypt_client::Client::new().hash(b"x").unwrap_err();
        assert!(refusal.to_string().contains("stands aside"), "{refusal}");
    });
}

#[test]
fn five_hundred_logins_at_once_fit_in_256_mib() {
    DEBIAN_12.with_cgroups().run(|| {
        site();
        write(CONF, "rom = main\nmemory = 16M");
        add_user("costly");
        let cgroup = Cgroup::with_memory("256M");
        let mut service = Background::service(&cgroup.enter());
        sh(&format!("rm {HELPER}"));
        let ready = std::sync::Barrier::new(500);
        std::thread::scope(|scope| {
            for (typed, code) in [(PASSWORD, "SUCCESS"), ("wrong", "AUTH_ERR")].repeat(250) {
                let ready = &ready;
                scope.spawn(move || {
                    ready.wait();
                    assert!(
                        [code, "AUTHINFO_UNAVAIL"].contains(&authenticate("test", "costly", typed))
                    );
                });
            }
        });
        let (checks, peak) =
            (statistic("checks"), number(&read(&service.proc("status")), "VmHWM").unwrap());
        println!("{checks} verdicts, peak {peak} KiB");
        assert!(service.0.try_wait().unwrap().is_none() && checks > 250 && peak < 256 << 10);
    });
}

#[test]
fn many_requests_leave_memory_and_descriptors_flat() {
    DEBIAN_12.run(|| {
        site();
        write(CONF, "rom = main\nkey = main\nmemory = 64K\nrefusal_time = 0");
        add_user("quick");
        let service = Background::service("");
        let round = |count: usize| {
            let client = || {
                for (typed, reply) in [(PASSWORD, MATCH), ("wrong", Some(Reply::Mismatch))]
                    .iter()
                    .cycle()
                    .take(count / 8)
                {
                    let mut socket =
                        std::os::unix::net::UnixStream::connect(yescrypt_protocol::SOCKET).unwrap();
                    std::io::Write::write_all(&mut socket, &raw::verify("quick", typed)).unwrap();
                    assert_eq!(
                        [raw::next_reply(&socket), raw::next_reply(&socket)],
                        [reply.clone(), None]
                    );
                }
            };
            std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(client)));
            (
                sh(&format!("ls {} | wc -l", service.proc("fd"))),
                number(&read(&service.proc("status")), "RssAnon").unwrap(),
            )
        };
        let (before, after) = (
            round(4000),
            round(if std::env::var_os("YESCRYPT_SLOW").is_some() { 1_000_000 } else { 20_000 }),
        );
        println!(
            "descriptors and KiB: {before:?}, then {after:?} after {} requests",
            statistic("checks")
        );
        assert!(before.0 == after.0 && after.1 < before.1 + 256);
    });
}

#[test]
fn stuck_workers_send_logins_to_the_helper() {
    DEBIAN_12.run(|| {
        site();
        add_account("endless", &format!("$2b$31${}", ".".repeat(53)));
        let mut service = Background::service("exec nice -n 19 taskset 1 /usr/libexec/yescryptd");
        let _stuck = raw::post(0, &raw::verify("endless", "x"));
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        assert_eq!(service.0.try_wait().unwrap(), None, "the login waited for the service to quit");
    });
}

#[test]
fn a_flood_from_root_or_from_many_uids_stops_no_key_login() {
    DEBIAN_12.run(|| {
        site();
        write(CONF, "memory = 32M\ntime = 3");
        let service = Background::service("");
        let request = raw::verify("nemo", "x");
        let many: Vec<_> = (20_000..20_400).map(|uid| raw::post(uid, &request)).collect();
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        assert!(statistic("queued") > 20, "root waited behind them all");
        drop(many);

        // A stand-in that is always overloaded.
        drop(service);
        std::fs::remove_file(yescrypt_protocol::SOCKET).unwrap();
        let listener = std::os::unix::net::UnixListener::bind(yescrypt_protocol::SOCKET).unwrap();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let _ = std::io::Write::write_all(&mut client, &Reply::Overloaded.encode());
            }
        });
        assert_eq!(pam("alice").auth(PASSWORD).account().code(), "AUTHINFO_UNAVAIL SUCCESS");
    });
}
