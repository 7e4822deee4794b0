//! The tool against logins and changes that are under way.

use system_tests::libpam::authenticate;

use crate::prelude::*;

#[test]
fn a_prompt_that_outlives_disable_stores_nothing_that_pam_unix_lacks() {
    DEBIAN_12.run(|| {
        set_up();
        let plain = cheap_hash();
        sh(&format!("usermod -p '{plain}' alice"));
        let bob = add_account("bob", "*");
        let su = Terminal::run(&format!("{} su alice -c id", as_user(bob))).see("Password: ");
        let passwd = Terminal::run("passwd alice").see("New password: ");
        sh("yescryptctl disable");
        su.answer("", PASSWORD).see("(alice)").exits(0);
        passwd.answer("", "new password").answer("Retype", "new password").see("pam_unix is back");
        assert_eq!((field("alice"), login("alice", PASSWORD)), (plain, "SUCCESS".into()));

        sh("yescryptctl enable");
        assert!(login("alice", PASSWORD) == "SUCCESS" && field("alice").contains("KEY."));
        expect("yescryptctl disable", 2, &["alice"]);
        assert_eq!(pam("alice").change(&["new password"; 2]).code(), "SUCCESS");
    });
}

#[test]
fn a_removal_waits_for_a_change_that_is_being_written() {
    DEBIAN_12.run(|| {
        site();
        for command in ["rom remove main", "rom unload main", "key remove main"] {
            sh("usermod -p '*' alice; rm -f /tmp/trace");
            write(CONF, "rom = main\nkey = main\nmemory = 1M");
            let slow = "exec strace -o /tmp/trace -e fsync -e inject=fsync:delay_enter=1s:when=1";
            let helper = raw::Helper::start(slow).send(&raw::change("alice", None, PASSWORD));
            wait_until("it syncs", || attempt("grep fsync /tmp/trace").0 == 0);
            write(CONF, "");
            expect(&format!("yescryptctl {command}"), 2, &["alice"]);
            assert_eq!(helper.finish(), Some(Reply::Changed));
            assert_eq!(login("alice", PASSWORD), "SUCCESS");
        }
    });
}

#[test]
fn rehashes_wait_for_each_other() {
    DEBIAN_12.run(|| {
        site();
        append(CONF, "rehash = yes");
        add_account("bob", &cheap_hash());
        sh(&format!("usermod -p '{}' alice", cheap_hash()));
        let slow = "exec strace -o /tmp/trace -e fsync -e inject=fsync:delay_enter=300ms:when=1";
        let helper = raw::Helper::start(slow).send(&raw::verify("alice", PASSWORD));
        wait_until("it holds the lock", || attempt("grep fsync /tmp/trace").0 == 0);
        assert_eq!((authenticate("test", "bob", PASSWORD), helper.finish()), ("SUCCESS", MATCH));
        assert!(field("alice").contains("KEY.") && field("bob").contains("KEY."));
    });
}
