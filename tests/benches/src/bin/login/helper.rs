//! One login through the setuid helper.

use system_tests::shell::*;
use system_tests::{host, raw};
use yescrypt_benches::{heading, in_turns, report};

use crate::calls::{bare_crypt, login, with_and_without_huge_pages};

pub fn run() {
    heading(&format!("pam_authenticate through the helper, $y$j9T$, on {}", host::suite()));
    with_and_without_huge_pages(|label, judged| {
        let target = |ratio: f64| judged.then_some(ratio);
        let mut logins = ["unix-nullok", "ours-nullok", "unix", "ours"]
            .map(|service| move || login(service, "stock"));
        let [a, b, c, d] = &mut logins;
        let times = in_turns(100, &mut [a, b, c, d, &mut bare_crypt]);
        report(
            &format!("against pam_unix, Debian's arguments{label}"),
            &times[0],
            &times[1],
            target(3.3),
        );
        report(
            &format!("against pam_unix, no arguments{label}"),
            &times[2],
            &times[3],
            target(3.3),
        );
        report(&format!("against one crypt(){label}"), &times[4], &times[1], target(1.6));
    });

    let trace = "exec strace -o /tmp/trace -e exit_group -e inject=exit_group:delay_enter=2s";
    let helper = raw::Helper::start(trace).send(&raw::verify("stock", PASSWORD));
    wait_until("it is about to exit", || attempt("grep exit_group /tmp/trace").0 == 0);
    let status = sh(&format!("cat /proc/$(pgrep -P {})/status", helper.child.id()));
    let peak = yescrypt_machine::field(&status, "VmHWM").unwrap_or(0) as f64 / 1024.0;
    println!("  The helper's peak memory: {peak:.1} MiB for a hash of 16 MiB (target: at most 20)");
    helper.finish();
}
