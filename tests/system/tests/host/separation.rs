//! Each part of `yescryptd` holds only what it needs.

use std::os::unix::net::UnixStream;

use system_tests::application::{add_group, join};
use yescrypt_client::Client;
use yescrypt_core::secrets::Secrets;
use yescrypt_core::sys::shm::Segment;
use yescrypt_machine::field as number;
use yescryptd::sandbox::keyring::Keyring;
use yescryptd::sandbox::process::{ID, confine};

use crate::prelude::*;
use crate::varlink::{copies, sandboxes, serving};

const RIGHT: &[u8] = PASSWORD.as_bytes();

/// A key's secret, as it is and in hex.
fn forms_of(key: &str) -> [Vec<u8>; 2] {
    let bytes = Secrets::read().key(&key.parse().unwrap()).unwrap().expose().to_vec();
    [hex(&bytes).into(), bytes]
}

/// Starts the only sandbox, and gives its pid. A sandbox is replaced while files are changing.
fn settled_sandbox(service: &Background) -> u32 {
    std::thread::sleep(std::time::Duration::from_millis(50));
    Client::new().hash(RIGHT).unwrap();
    let [pid] = sandboxes(service)[..] else { panic!("{:?}", sandboxes(service)) };
    pid
}

#[test]
fn a_sandbox_is_not_root_and_holds_only_its_callers_keys() {
    BOTH_DEBIANS.run(|| {
        let service = serving("");
        add_group("mail");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        let pid = settled_sandbox(&service);

        let status = read(&format!("/proc/{pid}/status")).replace('\t', " ");
        let ids = format!("{ID} {ID} {ID} {ID}");
        let no_capability = "CapPrm: 0000000000000000";
        for line in [&format!("Uid: {ids}"), &format!("Gid: {ids}"), "Groups:  \n", no_capability] {
            assert!(status.contains(line), "{line} in {status}");
        }
        let filters = |status: &str| number(status, "Seccomp_filters").unwrap();
        assert_eq!(filters(&status), filters(&read(&service.proc("status"))) + 1);
        let mut open: Vec<String> =
            sh(&format!("readlink /proc/{pid}/fd/*")).lines().map(String::from).collect();
        open.dedup();
        assert!(open.len() == 1 && open[0].starts_with("socket:"), "{open:?}");

        assert!(copies(pid, &forms_of("web")[1]) > 0, "the search sees real memory");
        for secret in [forms_of("main"), forms_of("mail")].concat() {
            assert_eq!(copies(pid, &secret), 0);
        }
        assert_eq!(copies(pid, field("alice").rsplit('$').next().unwrap().as_bytes()), 0);

        join(&["mail"]);
        Client::new().hash(RIGHT).unwrap();
        let other = sandboxes(&service).into_iter().find(|other| *other != pid).unwrap();
        assert_eq!(copies(other, &forms_of("web")[1]), 0);
    });
}

/// Goes through a sandbox's own start, and then runs in the parser's place.
#[test]
fn code_in_the_parsers_place_can_open_nothing() {
    BOTH_DEBIANS.run(|| {
        // This process gives up root, so it cannot end the service. The host's end does.
        let service = std::mem::ManuallyDrop::new(serving(""));
        let parent = nix::unistd::Pid::from_raw(service.0.id() as i32);
        let try_everything = move || {
            let opens = |path: &str| std::fs::File::open(path).is_ok();
            [
                ("shadow", opens("/etc/shadow")),
                ("a file that anyone may read", opens("/etc/passwd")),
                ("the site key", opens("/var/lib/yescrypt/main.key")),
                ("a seed", opens("/var/lib/yescrypt/main.seed")),
                ("a new file", std::fs::write("/dev/shm/new", "").is_ok()),
                ("a segment", Segment::find(0x7965730a).is_ok()),
                ("the login socket", UnixStream::connect(yescrypt_protocol::SOCKET).is_ok()),
                ("the network", std::net::UdpSocket::bind("127.0.0.1:0").is_ok()),
                ("a signal", nix::sys::signal::kill(parent, None).is_ok()),
                ("a program", std::process::Command::new("/bin/true").status().is_ok()),
            ]
        };
        assert!(try_everything().iter().all(|(_, worked)| *worked));

        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let (web, main) = ("web".parse().unwrap(), "main".parse().unwrap());
            // Even if the service asked for the site key, the sandbox would not keep it.
            let keyring = Keyring::open(&[("web".into(), web), ("web".into(), main)]);
            confine().unwrap();
            let has = |key: &str| keyring.policy.secrets.key(&key.parse().unwrap()).is_ok();
            sender.send((try_everything(), [has("web"), has("main")])).unwrap();
            // The filter does not let one thread exit alone.
            loop {
                std::thread::park();
            }
        });
        let (attempts, keys) = receiver.recv().unwrap();
        assert!(attempts.iter().all(|(_, worked)| !worked), "{attempts:?}");
        assert_eq!(keys, [true, false]);
    });
}

#[test]
fn the_service_reads_no_seed_but_follows_new_keys() {
    BOTH_DEBIANS.run(|| {
        let _service = serving("");
        sh("yescryptctl rom create later --size 8M; yescryptctl key create later --group web");
        append(CONF, "rom = later");
        // A link among the settings makes the service try to read its target, and say why not.
        let is_denied = |file: &str| {
            sh(&format!("ln -sf {file} /etc/security/yescrypt.conf.d/link.conf"));
            let refusal = Client::new().hash(RIGHT).unwrap_err().to_string();
            sh("rm /etc/security/yescrypt.conf.d/link.conf");
            assert!(refusal.contains("link.conf"), "{refusal}");
            refusal.contains("Permission denied")
        };
        assert!(!is_denied("/etc/passwd"));
        assert!(is_denied("/var/lib/yescrypt/main.seed"));
        assert!(is_denied("/var/lib/yescrypt/later.seed"));
        sh("yescryptctl export /tmp/e; yescryptctl seal --with external
            yescryptctl unlock /tmp/e");
        assert!(is_denied("$(ls /run/yescrypt-secrets/seed-* | head -1)"));

        let made = Client::new().hash(RIGHT).unwrap();
        expect(&format!("yescryptctl explain '{made}'"), 0, &["known here as later"]);
        assert_eq!(raw::next_reply(&raw::post(0, &raw::verify("alice", PASSWORD))), MATCH);
    });
}

#[test]
fn a_sandbox_that_dies_or_freezes_fails_no_call() {
    DEBIAN_12.run(|| {
        let service = serving("");
        for signal in ["KILL", "STOP"] {
            let pid = settled_sandbox(&service);
            sh(&format!("kill -{signal} {pid}"));
            assert_ne!(settled_sandbox(&service), pid);
        }
        let pid = settled_sandbox(&service);
        sh("yescryptctl rom unload --force");
        wait_until("it lets go of the ROM", || !sandboxes(&service).contains(&pid));
    });
}

#[test]
fn service_memory_bounds_the_sandboxes_and_the_logins_together() {
    DEBIAN_12.run(|| {
        let service = serving("");
        append(CONF, "memory = 32M\nservice_memory = 48M");
        add_user("bob");
        let resident = || {
            let pids = sandboxes(&service).into_iter().chain([service.0.id()]);
            let kib = |pid| {
                number(&std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?, "RssAnon")
            };
            pids.filter_map(kib).sum::<u64>() >> 10
        };
        let stored = Client::new().hash(RIGHT).unwrap();
        for _ in 0..2 {
            assert_eq!(raw::next_reply(&raw::post(0, &raw::verify("bob", PASSWORD))), MATCH);
            assert!((32..48).contains(&resident()), "{} MiB", resident());
            assert!(Client::new().matches(RIGHT, &stored).unwrap());
            assert!(resident() < 48, "{} MiB", resident());
        }
        // A hash that is larger than the site's needs a larger lease.
        append(CONF, "memory = 1M");
        assert!(Client::new().matches(RIGHT, &stored).unwrap());
        append(CONF, "service_memory = 16M");
        let refusal = Client::new().matches(RIGHT, &stored).unwrap_err();
        assert!(refusal.to_string().contains("raise service_memory"), "{refusal}");
    });
}

#[test]
fn the_fence_shuts_the_places_where_exports_lie() {
    DEBIAN_12.run(|| {
        sh("mkdir -p /run/credentials/@system; mount -t tmpfs tmpfs /sys/firmware");
        let files =
            ["/run/shop.secrets", "/run/credentials/@system/yescrypt.secrets", "/sys/firmware/x"];
        files.iter().for_each(|file| write(file, "a seed"));
        yescryptd::seeds::fence::raise().unwrap();
        assert_eq!(files.map(|file| std::fs::read(file).is_ok()), [false; 3]);
        assert!(std::fs::read("/etc/shadow").is_ok());
    });
}

#[test]
fn links_lock_nobody_out_of_the_service() {
    DEBIAN_12.run(|| {
        let _service = serving(
            "mv /var/lib/yescrypt /etc/yescrypt; ln -s /etc/yescrypt /var/lib/yescrypt
            mkdir /mnt/a; mv /etc/passwd /mnt/a; ln -s /mnt/a/passwd /etc/passwd",
        );
        for change in [
            "for file in /etc/group /etc/shadow /mnt/a/passwd; do
                cp -p $file $file.new; mv $file.new $file; done",
            "for file in /etc/group /etc/security/yescrypt.conf; do
                mv $file /mnt; ln -s /mnt/${file##*/} $file; done",
        ] {
            sh(change);
            Client::new().hash(RIGHT).unwrap();
            assert_eq!(raw::next_reply(&raw::post(0, &raw::verify("alice", PASSWORD))), MATCH);
        }
    });
}

#[test]
fn an_application_with_slow_calls_leaves_workers_for_another() {
    DEBIAN_12.run(|| {
        let service = serving("exec taskset 1 /usr/libexec/yescryptd");
        add_group("mail");
        let old = format!("$6$rounds=1900000$salt${:086}", 0);
        let slow = sh(&format!("echo '{old}' | yescryptctl protect --stdin --key web 2>/dev/null"));
        let calls: Vec<_> = (0..4)
            .map(|_| slow.clone())
            .map(|slow| std::thread::spawn(move || Client::new().matches(&[b'x'; 511], &slow)))
            .collect();
        wait_until("one is under way", || !sandboxes(&service).is_empty());
        join(&["mail"]);
        Client::new().hash(RIGHT).unwrap();
        assert!(!calls.iter().any(|call| call.is_finished()), "it waited for a slow call");
    });
}
