//! The service's interface for applications.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};
use system_tests::application::{EXAMPLES, add_group, join, member};
use system_tests::host::APPLICATIONS;
use yescrypt_client::{Client, Error, SOCKET};
use yescrypt_machine::field as number;

use crate::prelude::*;

const RIGHT: &[u8] = PASSWORD.as_bytes();

/// A site whose service runs, with this process in the group `web`.
pub fn serving(before: &str) -> Background {
    site();
    add_group("web");
    join(&["web"]);
    Background::service(before)
}

fn post(bytes: &[u8]) -> BufReader<UnixStream> {
    let mut stream = UnixStream::connect(SOCKET).unwrap();
    // The service hangs up on what is too long.
    let _ = stream.write_all(bytes);
    BufReader::new(stream)
}

fn answer(stream: &mut impl BufRead) -> Option<Value> {
    let mut bytes = Vec::new();
    stream.read_until(0, &mut bytes).ok()?;
    Some(serde_json::from_slice(bytes.strip_suffix(b"\0")?).unwrap())
}

fn call(method: &str, parameters: Value) -> Vec<u8> {
    let message =
        json!({ "method": format!("yescrypt.Passwords.{method}"), "parameters": parameters });
    format!("{message}\0").into()
}

#[test]
fn varlinkctl_and_the_examples_work_for_a_member() {
    APPLICATIONS.run(|| {
        let _service = serving("");
        let web = member("web");
        expect(&format!("varlinkctl info {SOCKET}"), 0, &["yescryptd", "yescrypt.Passwords"]);
        expect(&format!("varlinkctl introspect {SOCKET} org.varlink.service"), 0, &["GetInfo"]);
        let introspect = format!("varlinkctl introspect {SOCKET} yescrypt.Passwords");
        expect(&introspect, 0, &["method Verify(", "error Overloaded("]);
        let hash =
            format!(r#"varlinkctl call {SOCKET} yescrypt.Passwords.Hash '{{"password":"x"}}'"#);
        expect(&format!("{web} {hash}"), 0, &["$KEY."]);
        expect(&format!("{} {hash}", member("users")), 1, &["yescrypt.Passwords.Denied"]);

        let old = format!("echo '{}' | yescryptctl protect --stdin --key web", hash_of("$6$salt"));
        let wrapped = sh(&format!("{old} 2>/dev/null"));
        for example in ["python3 @/passwords.py", "php @/passwords.php"] {
            let example = example.replace('@', EXAMPLES);
            let made = sh(&format!("echo 'caf\u{e9}' | {web} {example}"));
            expect(&format!("echo 'caf\u{e9}' | yescryptctl verify '{made}'"), 0, &["match"]);
            assert_eq!(attempt(&format!("echo 'caf\u{e9}' | {web} {example} '{made}'")).0, 0);
            assert_eq!(attempt(&format!("echo cafe | {web} {example} '{made}'")), (1, "".into()));
            expect(&format!("echo '{PASSWORD}' | {web} {example} '{wrapped}'"), 0, &["$KEY."]);
            let (code, output) = attempt(&format!("echo x | {} {example}", member("users")));
            assert!(code != 0 && output.contains("Denied"), "{output}");
        }
    });
}

fn hash_of(setting: &str) -> String {
    hash(setting, PASSWORD)
}

#[test]
fn a_member_may_use_only_its_groups_keys() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        add_group("mail");
        let mails = sh(&format!("echo '{PASSWORD}' | yescryptctl hash --group mail"));
        let mut client = Client::new();
        let webs = client.hash(RIGHT).unwrap();
        assert!(client.matches(RIGHT, &webs).unwrap() && !client.matches(b"wrong", &webs).unwrap());
        for others in [&mails, &field("alice")] {
            assert!(matches!(client.verify(RIGHT, Some(others)), Err(Error::Denied)));
        }
        for unkeyed in [cheap_hash(), hash_of("$6$salt"), format!("!{webs}"), String::new()] {
            assert!(matches!(client.verify(RIGHT, Some(&unkeyed)), Err(Error::Invalid(_))));
        }
        let costly = format!("$y$jFT${}", webs.splitn(4, '$').last().unwrap());
        assert!(client.matches(RIGHT, &costly).unwrap_err().to_string().contains("too costly"));
        assert!(matches!(Client::for_group("mail").hash(RIGHT), Err(Error::Denied)));
        assert!(!client.verify(RIGHT, None).unwrap().matches);
        let latin = client.hash(b"caf\xe9").unwrap();
        assert!(client.matches(b"caf\xe9", &latin).unwrap());
        assert!(!client.matches(b"caf\xe8", &latin).unwrap());

        join(&["web", "mail"]);
        assert!(Client::new().hash(RIGHT).unwrap_err().to_string().contains("mail, web"));
        assert!(matches!(Client::for_group("web").matches(RIGHT, &mails), Err(Error::Denied)));
        let chosen = Client::for_group("mail").hash(RIGHT).unwrap();
        expect(&format!("yescryptctl explain '{chosen}'"), 0, &["known here as mail"]);
        join(&[]);
        assert!(matches!(Client::new().verify(RIGHT, None), Err(Error::Denied)));
    });
}

#[test]
fn a_stranger_is_denied_unheard_and_cannot_fill_the_log() {
    DEBIAN_12.run(|| {
        let service = serving("");
        add_group("mail");
        let mails = sh(&format!("echo '{PASSWORD}' | yescryptctl hash --group mail"));
        log::take();
        assert!(matches!(Client::new().matches(RIGHT, &mails), Err(Error::Denied)));
        log::expect_one(&["refused an application", "not in group mail"]);

        sh("touch /var/lib/yescrypt/old.key");
        join(&[]);
        let denied = json!({ "error": "yescrypt.Passwords.Denied", "parameters": {} });
        let hash = call("Hash", json!({ "password": "x" }));
        assert_eq!(answer(&mut post(&hash)).unwrap(), denied);
        log::expect_one(&["none of the groups mail, web", "old.key", "uid=0"]);
        wait_until("no sandbox is left", || sandboxes(&service).is_empty());
        for message in [&hash[..], b"{\"method\":\xff\0", b"no end"].repeat(200) {
            let mut stream = post(message);
            assert_eq!([answer(&mut stream), answer(&mut stream)], [Some(denied.clone()), None]);
        }
        assert!(sandboxes(&service).is_empty());
        let lines = log::take().len();
        assert!((20..100).contains(&lines), "{lines} lines");
        // Another user's lines still get through.
        assert_eq!(raw::next_reply(&raw::post(7, &raw::verify("alice", "x"))), Some(Reply::Denied));
        log::expect_one(&["refused a request", "uid=7"]);
    });
}

#[test]
fn a_descriptor_that_is_slow_to_close_holds_up_nobody() {
    use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg, setsockopt, sockopt};
    use seccompiler::*;
    use std::os::fd::AsRawFd;

    DEBIAN_12.run(|| {
        // Before Linux 6.16 there is no SO_PASSRIGHTS, with which the kernel refuses descriptors.
        let option = SeccompCondition::new(2, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, 83);
        let rules =
            [(libc::SYS_setsockopt, vec![SeccompRule::new(vec![option.unwrap()]).unwrap()])];
        let (unknown, here) =
            (SeccompAction::Errno(libc::ENOPROTOOPT as u32), std::env::consts::ARCH);
        let filter = SeccompFilter::new(
            rules.into(),
            SeccompAction::Allow,
            unknown,
            here.try_into().unwrap(),
        );
        apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        let service = serving("");

        let never_reads = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        for (path, groups) in
            [(SOCKET, &[][..]), (SOCKET, &["web"]), (yescrypt_protocol::SOCKET, &[])]
        {
            let mut slow = std::net::TcpStream::connect(never_reads.local_addr().unwrap()).unwrap();
            slow.set_nonblocking(true).unwrap();
            while slow.write(&[0; 1 << 16]).is_ok() {}
            setsockopt(&slow, sockopt::Linger, &libc::linger { l_onoff: 1, l_linger: 600 })
                .unwrap();
            // The service must get the last copy, so it waits until ours is closed.
            sh(&format!("kill -STOP {}", service.0.id()));
            join(groups);
            let client = UnixStream::connect(path).unwrap();
            let (bytes, passed) = ([std::io::IoSlice::new(b"y")], [slow.as_raw_fd()]);
            let control = [ControlMessage::ScmRights(&passed)];
            sendmsg::<()>(client.as_raw_fd(), &bytes, &control, MsgFlags::empty(), None).unwrap();
            drop(slow);
            sh(&format!("kill -CONT {}", service.0.id()));
            client.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
            let _ = std::io::Read::read_to_end(&mut &client, &mut Vec::new());
            join(&["web"]);
            Client::new().hash(RIGHT).unwrap();
        }
    });
}

#[test]
fn a_damaged_or_absent_key_stops_only_its_group() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        add_group("mail");
        join(&["web", "mail"]);
        let (mut web, mut mail) = (Client::for_group("web"), Client::for_group("mail"));
        let (webs, mails) = (web.hash(RIGHT).unwrap(), mail.hash(RIGHT).unwrap());
        let folder = "cd /var/lib/yescrypt";
        let mut web_is_served = || {
            assert!(web.matches(RIGHT, &webs).unwrap());
            web.hash(RIGHT).unwrap();
        };
        for harm in ["touch old.key", "truncate -s 40 main.key"] {
            sh(&format!("{folder}; cp -p main.key /tmp; {harm}; touch ."));
            web_is_served();
            sh(&format!("{folder}; cp /tmp/main.key .; rm -f old.key"));
        }
        let unsealed = "yescryptctl export /tmp/e; yescryptctl seal --with external
            yescryptctl unlock /tmp/e; cd /run/yescrypt-secrets
            file=$(sed -n 's/^sealed = //p' /var/lib/yescrypt/mail.key)";
        for (find, harm) in
            [("file=mail.key", "truncate -s 40"), ("file=mail.key", "chmod 666"), (unsealed, "rm")]
        {
            let file = sh(&format!("{folder}; {{ {find}; }} >/dev/null 2>&1; realpath $file"));
            sh(&format!("cp -p {file} /tmp/good; {harm} {file}"));
            wait_until("the harm shows", || mail.hash(RIGHT).is_err());
            for refusal in [mail.hash(RIGHT).unwrap_err(), mail.matches(RIGHT, &mails).unwrap_err()]
            {
                assert!(
                    matches!(&refusal, Error::Unavailable(why) if why.contains("mail.key")),
                    "{refusal}"
                );
            }
            web_is_served();
            sh(&format!("cp -p /tmp/good {file}"));
            assert!(mail.matches(RIGHT, &mails).unwrap(), "the very next call sees the cure");
        }
    });
}

#[test]
fn a_match_off_the_policy_comes_with_a_new_hash() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        let mut client = Client::new();
        let mut renewed = |hash: &str| {
            assert_eq!(client.verify(b"wrong", Some(hash)).unwrap().new_hash, None);
            let verdict = client.verify(RIGHT, Some(hash)).unwrap();
            assert!(verdict.matches);
            verdict.new_hash
        };
        let old = hash_of("$6$salt");
        let wrapped = sh(&format!("echo '{old}' | yescryptctl protect --stdin --key web 2>&-"));
        let plain = renewed(&wrapped).unwrap();
        assert_eq!(renewed(&plain), None);
        sh("yescryptctl key create next --group web --standby");
        assert_eq!(renewed(&plain), None);
        let early = sh(&format!("echo '{plain}' | yescryptctl key apply next --stdin 2>&-"));
        assert_eq!(renewed(&early), None);

        sh("yescryptctl key promote next");
        let moved = renewed(&plain).unwrap();
        expect(&format!("yescryptctl explain '{moved}'"), 0, &["known here as next"]);
        let outer = [b"\0", old.as_bytes()].concat();
        assert!(matches!(client.matches(&outer, &wrapped), Err(Error::Invalid(_))));

        sh("yescryptctl key remove web --force");
        assert!(client.matches(RIGHT, &plain).is_err() && client.matches(RIGHT, &moved).unwrap());

        sh("yescryptctl rom unload --force");
        let absent = client.matches(RIGHT, &moved).unwrap_err();
        assert!(matches!(&absent, Error::Unavailable(why) if why.contains("rom load main")));
        assert!(!client.verify(RIGHT, None).unwrap().matches);
    });
}

#[test]
fn broken_messages_get_errors_and_calls_keep_their_order() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        let stored = Client::new().hash(RIGHT).unwrap();
        let verify = |typed: &str| call("Verify", json!({ "password": typed, "hash": stored }));
        let nested = [&[b'['; 8000][..], b"\0"].concat();
        for (message, error) in [
            (b"\0".to_vec(), "Passwords.Invalid"),
            (b"{\"method\":\xff\0".to_vec(), "Passwords.Invalid"),
            (nested, "Passwords.Invalid"),
            (verify(&"x".repeat(4097)), "Passwords.Invalid"),
            (call("Hash", json!({ "password": "" })), "Passwords.Invalid"),
            (call("Hash", json!({ "password": 7 })), "InvalidParameter"),
            (call("Hash", Value::Null), "InvalidParameter"),
            (call("Verify", json!({ "password": "x", "Hash": stored })), "InvalidParameter"),
            (call("Delete", json!({})), "MethodNotFound"),
        ] {
            let mut stream = post(&[message, verify(PASSWORD)].concat());
            let refusal = answer(&mut stream).unwrap();
            assert!(refusal["error"].as_str().unwrap().ends_with(error), "{refusal}");
            assert_eq!(answer(&mut stream).unwrap()["parameters"]["match"], true);
        }
        let mut endless = post(&vec![b' '; 1 << 20]);
        assert!(answer(&mut endless).unwrap().to_string().contains("over 32768 bytes"));
        assert_eq!([answer(&mut endless), answer(&mut post(b"{\"method\""))], [None, None]);

        // More answers than the socket holds, for a client that reads only once it has said all.
        let info = b"{\"method\":\"org.varlink.service.GetInfo\"}\0".repeat(1000);
        let mut stream = post(&[verify("wrong"), info, verify(PASSWORD)].concat());
        stream.get_ref().shutdown(Shutdown::Write).unwrap();
        let all: Vec<Value> = std::iter::from_fn(|| answer(&mut stream)).collect();
        assert_eq!(all.len(), 1002);
        assert_eq!([&all[0], &all[1001]].map(|one| &one["parameters"]["match"]), [false, true]);
    });
}

#[test]
fn an_application_that_floods_as_root_starves_no_login() {
    DEBIAN_12.run(|| {
        // With so few descriptors, 50 calls may wait, and 200 connections may idle.
        let _service = serving("ulimit -n 1000; exec taskset 1 /usr/libexec/yescryptd");
        append(CONF, "memory = 128M");
        let stored = Client::new().hash(RIGHT).unwrap();
        let idlers: Vec<_> = (0..300).map(|_| post(b"")).collect();
        let message = call("Verify", json!({ "password": PASSWORD, "hash": stored }));
        let mut flood: Vec<_> = (0..90).map(|_| post(&message)).collect();
        // A hash that ends meanwhile makes room for one more, so no one call is sure to be refused.
        flood[40..].iter().for_each(|stream| stream.get_ref().set_nonblocking(true).unwrap());
        wait_until("a call is refused", || {
            let mut answers = flood[70..].iter_mut().filter_map(answer);
            answers.any(|answer| answer["error"] == "yescrypt.Passwords.Overloaded")
        });
        assert_eq!(raw::next_reply(&raw::post(0, &raw::verify("alice", PASSWORD))), MATCH);
        assert_eq!(answer(&mut flood[40]), None, "the login waited for the flood");
        assert_eq!(answer(&mut flood[0]).unwrap()["parameters"]["match"], true);
        drop((flood, idlers));
    });
}

/// The pids of the service's sandboxes.
pub fn sandboxes(service: &Background) -> Vec<u32> {
    let listed = attempt(&format!("pgrep -x yescryptd-app -P {}", service.0.id())).1;
    listed.lines().map(|pid| pid.parse().unwrap()).collect()
}

/// How often `bytes` are in a process's writable memory. A process that has ended has none.
pub fn copies(pid: u32, bytes: &[u8]) -> usize {
    let Ok(memory) = std::fs::File::open(format!("/proc/{pid}/mem")) else { return 0 };
    let count = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).unwrap());
        let mut all = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut all, start).ok()?;
        let used: Vec<&[u8]> = all.chunks(4096).filter(|page| **page != [0; 4096]).collect();
        Some(used.concat().windows(bytes.len()).filter(|window| *window == bytes).count())
    };
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.lines().filter(|line| line.contains(" rw")).filter_map(count).sum()
}

#[test]
fn no_password_stays_in_the_service() {
    DEBIAN_12.run(|| {
        let service = serving("");
        // Its escapes make the parser copy it, and the allocator overwrites only a block's start.
        let (core, encoded) = ("squeamish-ossifrage", "c3F1ZWFtaXNoLW9zc2lmcmFnZQ");
        let typed = format!("\"{}{core}\n{}", "x".repeat(40), "y".repeat(200));
        let hash = call("Hash", json!({ "password": typed }));
        let mut stream = post(&hash[..hash.len() - 1]);
        wait_until("half a message shows", || copies(service.0.id(), core.as_bytes()) > 0);
        drop(stream);

        stream = post(&hash);
        let stored = answer(&mut stream).unwrap()["parameters"]["hash"].clone();
        let ssha =
            sh(&format!("slappasswd -s {core} | yescryptctl protect --stdin --key web 2>&-"));
        for message in [
            call("Verify", json!({ "password": typed, "hash": stored })),
            call("Verify", json!({ "password": core, "hash": ssha.strip_prefix("{CRYPT}") })),
            call("Verify", json!({ "passwordBase64": format!("{encoded}=="), "hash": stored })),
            call("Verify", json!({ "password": typed })),
            call("Verify", json!({ "password": typed, "hash": field("alice") })),
            call("Other", json!({ "password": typed })),
            [&hash[..hash.len() - 2], b"\0"].concat(),
        ] {
            stream.get_mut().write_all(&message).unwrap();
            answer(&mut stream).unwrap();
        }
        let pids = [sandboxes(&service), vec![service.0.id()]].concat();
        assert!(pids.len() > 1);
        wait_until("all copies are wiped", || {
            pids.iter()
                .all(|&pid| [core, encoded].iter().all(|text| copies(pid, text.as_bytes()) == 0))
        });
        assert_eq!(sandboxes(&service), pids[..pids.len() - 1], "they wiped only by ending");
        let ram = format!(
            "grep -B30 'VmFlags.* hg' /proc/{}/smaps | grep -E '^[0-9a-f]+-.* rw'",
            pids[0]
        );
        let start =
            u64::from_str_radix(sh(&format!("{ram} | tail -1 | cut -d- -f1")).trim(), 16).unwrap();
        let memory = std::fs::File::open(format!("/proc/{}/mem", pids[0])).unwrap();
        let mut kept = vec![1; 1 << 20];
        wait_until("the hash's RAM is wiped", || {
            memory.read_exact_at(&mut kept, start).unwrap();
            kept.iter().all(|&byte| byte == 0)
        });
    });
}

#[test]
fn many_requests_by_applications_leave_memory_flat() {
    DEBIAN_12.run(|| {
        let service = serving("");
        append(CONF, "memory = 64K");
        let stored = Client::new().hash(RIGHT).unwrap();
        let round = |count: usize| {
            let client = || {
                let mut client = Client::new();
                for _ in 0..count / 8 / 25 {
                    assert!((0..22).all(|_| client.matches(RIGHT, &stored).unwrap()));
                    assert!(!client.verify(b"wrong", None).unwrap().matches);
                    assert!(!Client::new().matches(b"wrong", &stored).unwrap());
                    client.hash(RIGHT).unwrap();
                }
            };
            std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(client)));
            let descriptors = format!("ls {} | wc -l", service.proc("fd"));
            let sandboxes = sandboxes(&service);
            let open = || sh(&descriptors).parse::<usize>().unwrap();
            wait_until("it hangs up", || open() < 12 + sandboxes.len());
            let kib = |pid: u32| number(&read(&format!("/proc/{pid}/status")), "RssAnon").unwrap();
            kib(service.0.id()) + sandboxes.into_iter().map(kib).max().unwrap()
        };
        let count = if std::env::var_os("YESCRYPT_SLOW").is_some() { 1_000_000 } else { 8000 };
        let (before, after) = (round(4000), round(count));
        println!("KiB: {before}, then {after} after {count} calls");
        assert!(after < before + 512);
    });
}
