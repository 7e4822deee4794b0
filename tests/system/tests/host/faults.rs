//! A kill, and an error, at every system call of everything that writes shadow.

use std::collections::HashMap;

use crate::prelude::*;

const NEW: &str = "battery staple";

/// Runs `operation` under strace once for each of its calls and each kind of fault.
///
/// It is given a shell prefix, and returns its complaint, if it lived to make one. `is_new` judges
/// a shadow that differs from the old one.
fn at_every_call(operation: &dyn Fn(&str) -> Option<String>, is_new: &dyn Fn(&str) -> bool) {
    let files = ["/etc/shadow", "/etc/shadow-", CONF].map(|path| (path, read(path)));
    let old = &files[0].1;
    let restore = || files.iter().for_each(|(path, text)| write(path, text));
    assert_eq!(operation("exec strace -o /tmp/trace"), None);
    assert!(is_new(&read("/etc/shadow")));

    let (trace, mut seen) = (read("/tmp/trace"), HashMap::new());
    let calls = trace
        .lines()
        .filter_map(|line| line.split_once('('))
        .map(|(name, rest)| (name, rest, *seen.entry(name).and_modify(|n| *n += 1).or_insert(1)))
        // The hundreds of looks at which units are enabled are all alike, and write nothing.
        .filter(|(name, rest, _)| *name != "statx" || !rest.contains("/systemd/system/"))
        .map(|(name, _, number)| (name, number));
    // Until this call, only the loader and the runtime have run.
    let calls: Vec<_> = calls
        .skip_while(|(name, _)| *name != "prctl")
        .filter(|(name, _)| *name != "exit_group")
        .collect();
    let (mut stayed_old, mut named) = (0, 0);
    for (name, number) in &calls {
        for fault in ["signal=KILL", "error=EIO"] {
            restore();
            let injection = format!("{name}:{fault}:when={number}");
            let complaint =
                operation(&format!("exec strace -o /dev/null -e {name} -e inject={injection}"));
            let now = read("/etc/shadow");
            assert!(now == *old || is_new(&now), "{injection} left:\n{now}");
            stayed_old += usize::from(now == *old);
            if fault == "error=EIO"
                && now == *old
                && ["write", "fsync", "rename", "fchown", "fchmod"].contains(name)
            {
                assert!(
                    complaint.as_ref().is_some_and(|text| text.contains("Input/output error")),
                    "{injection}: {complaint:?}"
                );
                named += 1;
            }
            // Where there is something to clear up, the next run does so.
            if std::fs::read_dir("/etc")
                .unwrap()
                .any(|entry| entry.unwrap().file_name().to_string_lossy().contains(".yescrypt-"))
                || read(CONF) != files[2].1
            {
                write("/etc/shadow", old);
                assert_eq!(operation("exec"), None, "after {injection}");
                assert!(is_new(&read("/etc/shadow")));
                assert_eq!(sh("ls -A /etc /etc/security | grep -c yescrypt- || true"), "0");
            }
        }
    }
    assert_eq!(sh("stat -c '%U:%G %a' /etc/shadow"), "root:shadow 640");
    assert!(stayed_old > calls.len() / 2 && named >= 5, "the faults bit: {stayed_old}, {named}");
    println!("{} calls", calls.len());
}

fn but_for_alices_hash(shadow: &str) -> Vec<String> {
    shadow
        .lines()
        .map(|line| {
            if line.starts_with("alice:") { line.split(':').skip(2).collect() } else { line.into() }
        })
        .collect()
}

fn quick_site() -> Vec<String> {
    site();
    write(CONF, "rom = main\nkey = main\nmemory = 64K\n");
    sh(&format!("usermod -p '{}' alice", hash("$y$j1/$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD)));
    but_for_alices_hash(&read("/etc/shadow"))
}

fn is_protected(shadow: &str, others: &[String], password: &str) -> bool {
    but_for_alices_hash(shadow) == others
        && field("alice").contains("$KEY.")
        && ask("exec", &raw::verify("alice", password)) == MATCH
}

#[test]
fn during_a_change() {
    DEBIAN_12.run(|| {
        let others = quick_site();
        let change = |prefix: &str| match ask(prefix, &raw::change("alice", Some(PASSWORD), NEW)) {
            Some(Reply::Changed) => {
                assert!(field("alice").contains("$KEY."), "{prefix}: it claimed a change");
                None
            }
            Some(failure) => {
                assert!(!field("alice").contains("$KEY."), "{prefix}: it denied a change");
                Some(format!("{failure:?}"))
            }
            None => Some("no reply".into()),
        };
        at_every_call(&change, &|shadow| is_protected(shadow, &others, NEW));
    });
}

#[test]
fn during_a_rehash() {
    DEBIAN_12.run(|| {
        let others = quick_site();
        append(CONF, "rehash = yes");
        let rehash = |prefix: &str| {
            log::take();
            let reply = ask(prefix, &raw::verify("alice", PASSWORD));
            let complaint = log::take().into_iter().find(|line| line.contains("did not rehash"));
            assert!(
                reply == MATCH || complaint.is_none() && reply != Some(Reply::Mismatch),
                "{prefix}: {reply:?}"
            );
            complaint
        };
        at_every_call(&rehash, &|shadow| is_protected(shadow, &others, PASSWORD));
    });
}

#[test]
fn during_key_apply() {
    DEBIAN_12.run(|| {
        let others = quick_site();
        write(CONF, "memory = 64K\n");
        sh("cp /etc/shadow /etc/shadow-");
        let apply = |prefix: &str| {
            let (code, output) = attempt(&format!("{prefix} yescryptctl key apply main --force"));
            (code != 0 || !field("alice").contains("$KEY.")).then_some(output)
        };
        at_every_call(&apply, &|shadow| {
            is_protected(shadow, &others, PASSWORD) && read(CONF).contains("key = main")
        });
    });
}
