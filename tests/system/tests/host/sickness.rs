//! One sick part holds up nothing else, and a refusal's time tells nothing.

use std::os::unix::net::UnixStream;

use crate::fleet;
use crate::prelude::*;

#[test]
fn a_frozen_service_costs_a_transaction_one_wait() {
    DEBIAN_12.run(|| {
        site();
        stack("nullok");
        let service = Background::service("");
        sh(&format!("kill -STOP {}", service.0.id()));
        let trace = "exec strace -o /tmp/trace -e connect";
        assert_eq!(
            codes(&pam("alice").auth(PASSWORD).account().run_under(trace)),
            "SUCCESS SUCCESS"
        );
        assert_eq!(sh("grep -c yescrypt/socket /tmp/trace"), "1");
        log::expect_one(&["yescryptd does not answer", "systemctl restart"]);
    });
}

#[test]
fn a_service_that_is_merely_slow_is_waited_for() {
    DEBIAN_12.run(|| {
        site();
        append(CONF, "refusal_time = 4s");
        let _service = Background::service("");
        sh(&format!("rm {HELPER}"));
        assert_eq!(login("alice", "wrong"), "AUTH_ERR");
    });
}

#[test]
fn a_hung_directory_delays_no_local_account() {
    DEBIAN_12.run(|| {
        let alice = site();
        append(CONF, "verify_groups = in-the-directory");
        fleet::start_directory(&cheap_hash());
        fleet::start_nslcd("");
        sh("pkill -STOP slapd");
        assert_eq!(host(&format!("user {alice}")).pam("alice").auth(PASSWORD).code(), "SUCCESS");
        let _service = Background::service("");
        let hung: Vec<UnixStream> =
            (0..40).map(|_| raw::post(0, &raw::verify("carol", PASSWORD))).collect();
        sh(&format!("rm {HELPER}"));
        let locker =
            host(&format!("user {alice}; no_new_privs")).pam("alice").auth(PASSWORD).account();
        assert_eq!([login("alice", PASSWORD), locker.code()], ["SUCCESS", "SUCCESS SUCCESS"]);
        sh("pkill -CONT slapd");
        // Had the local logins waited, nslcd would have given up on this one.
        assert_eq!(raw::next_reply(&hung[0]), MATCH);
    });
}

#[test]
fn a_huge_group_or_a_bad_line_revokes_no_right() {
    DEBIAN_12.run(|| {
        site();
        let members: Vec<String> = (0..200_000).map(|number| format!("member{number}")).collect();
        append("/etc/group", &format!("crowd:x:4000:{}\ncheckers:x:4001:", members.join(",")));
        // The second name is not in the file, so the first goes through NSS too for an outsider.
        append(CONF, "verify_groups = checkers, elsewhere\ngroups are nice\ngroup = 1");
        let request = raw::verify("alice", PASSWORD);
        assert_eq!(
            [ask(&as_user(4001), &request), ask(&as_user(4002), &request)],
            [MATCH, Some(Reply::Denied)]
        );
    });
}

#[test]
fn short_memory_stops_no_load_and_aborts_no_import() {
    DEBIAN_12.run(|| {
        site();
        sh("sed 's/^MemAvailable.*/MemAvailable: 100000 kB/' /proc/meminfo > /tmp/meminfo
            mount --bind /tmp/meminfo /proc/meminfo; ipcrm --all=shm; yescryptctl rom load");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        let flood =
            "yes a=b | head -c 15M > /tmp/flood; ulimit -v 262144; yescryptctl import /tmp/flood";
        expect(flood, 2, &["limit of 100000 lines"]);
    });
}

#[test]
fn every_refusal_waits_for_the_same_deadline_and_holds_no_worker() {
    DEBIAN_12.run(|| {
        site();
        append(CONF, "refusal_time = 10s");
        add_account("old", &hash("$6$salt", PASSWORD));
        add_account("locked", "!");
        let refused = ["alice", "old", "locked", "nemo"].map(|user| raw::verify(user, "wrong"));
        for request in &refused {
            let mut helper = raw::Helper::start("exec").send(request);
            let channel = format!("/proc/{}/wchan", helper.child.id());
            wait_until("the helper sleeps", || read(&channel).contains("nanosleep"));
            helper.child.kill().unwrap();
            assert_eq!(helper.finish(), None);
        }
        let _service = Background::service("");
        let waiting: Vec<_> =
            refused.iter().cycle().take(40).map(|one| raw::post(0, one)).collect();
        assert_eq!(raw::next_reply(&raw::post(0, &raw::verify("alice", PASSWORD))), MATCH);
        // The first thing that each hears is not its verdict.
        for socket in &waiting {
            let mut first = vec![0; Reply::Waiting.encode().len()];
            std::io::Read::read_exact(&mut &*socket, &mut first).unwrap();
            assert_eq!(first, Reply::Waiting.encode());
        }
    });
}

#[test]
fn without_checksums_a_match_counts_but_nothing_is_refused_or_stored() {
    DEBIAN_12.run(|| {
        site();
        append(CONF, "rehash = yes");
        add_account("old", &cheap_hash());
        let before = read("/etc/shadow");
        for served in [false, true] {
            let _service = served.then(|| Background::service(""));
            assert_eq!(login("alice", "wrong"), "AUTH_ERR");
            sh("rm /run/yescrypt-roms/*.sums");
            log::take();
            assert_eq!(login("alice", "wrong"), "AUTHINFO_UNAVAIL");
            log::expect_one(&["no checksums", "yescryptctl rom load main"]);
            assert_eq!([login("alice", PASSWORD), login("old", PASSWORD)], ["SUCCESS"; 2]);
            assert_ne!(pam("alice").change(&["new password"; 2]).code(), "SUCCESS");
            assert_eq!(read("/etc/shadow"), before);
            sh("yescryptctl rom load");
            assert_eq!(login("alice", "wrong"), "AUTH_ERR");
        }
    });
}
