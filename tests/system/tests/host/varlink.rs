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
        let chosen = Client::for_group("mail").hash(RIGHT).unwrap();
        expect(&format!("yescryptctl explain '{chosen}'"), 0, &["known here as mail"]);
        join(&[]);
        assert!(matches!(Client::new().verify(RIGHT, None), Err(Error::Denied)));
    });
}

#[test]
fn a_match_off_the_policy_comes_with_a_new_hash() {
    DEBIAN_12.run(|| {
        let service = serving("");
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
        let early = sh(&format!("echo '{plain}' | yescryptctl key apply next --stdin"));
        assert_eq!(renewed(&early), None);

        drop(service);
        let _service = Background::service("yescryptctl key promote next");
        let moved = renewed(&plain).unwrap();
        expect(&format!("yescryptctl explain '{moved}'"), 0, &["known here as next"]);
        let outer = [b"\0", old.as_bytes()].concat();
        assert!(matches!(client.matches(&outer, &wrapped), Err(Error::Invalid(_))));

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
            (verify(&"x".repeat(512)), "Passwords.Invalid"),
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
        assert!(answer(&mut endless).unwrap().to_string().contains("over 8192 bytes"));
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
        // With so few descriptors, 50 calls may wait, and 100 connections may idle.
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

/// How often `text` is in a process's writable memory.
fn copies(process: &Background, text: &str) -> usize {
    let memory = std::fs::File::open(process.proc("mem")).unwrap();
    let count = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).ok()?;
        Some(String::from_utf8_lossy(&bytes).matches(text).count())
    };
    read(&process.proc("maps")).lines().filter(|line| line.contains(" rw")).filter_map(count).sum()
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
        wait_until("half a message shows", || copies(&service, core) > 0);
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
        wait_until("all copies are wiped", || {
            copies(&service, core) + copies(&service, encoded) == 0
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
            wait_until("it hangs up", || sh(&descriptors).parse::<u32>().unwrap() < 10);
            number(&read(&service.proc("status")), "RssAnon").unwrap()
        };
        let count = if std::env::var_os("YESCRYPT_SLOW").is_some() { 1_000_000 } else { 8000 };
        let (before, after) = (round(4000), round(count));
        println!("KiB: {before}, then {after} after {count} calls");
        assert!(after < before + 512);
    });
}
