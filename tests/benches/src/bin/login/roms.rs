//! What a ROM's size costs a login, and a boot.

use system_tests::shell::*;
use yescrypt_benches::{heading, in_turns, median, report, seconds, speedup};
use yescrypt_rom::{Memory, RomShape};

use crate::calls::{bare_crypt, login, watcher, with_rom};

/// The ms of a login with the ROM, that as a multiple of a login with none, and of one `crypt()`.
fn compare() -> String {
    let (mut none, mut rom) = (|| login("ours-nullok", "stock"), || login("ours-nullok", "rom"));
    let times = in_turns(60, &mut [&mut none, &mut rom, &mut bare_crypt]);
    let [to_none, to_crypt] = [0, 2].map(|other| speedup(&times[1], &times[other]));
    format!("{:>6.1} ms {to_none:>5.2} {to_crypt:>5.2}", median(&times[1]) * 1e3)
}

pub fn run() {
    println!("\nA login with a ROM; as a multiple of one with none (target: 1.2), and of crypt()");
    println!("  {:<34} {:>21}   {:>21}", "", "with the watcher", "without");
    for gigabytes in [1, 4, 16] {
        let made = with_rom(&format!("{gigabytes}G"), "16M");
        let alone = compare();
        let _watcher = watcher(gigabytes);
        println!(
            "  {:<34} {}   {alone}",
            format!("{gigabytes} GiB, made in {made:.1} s"),
            compare()
        );
    }
    sh("mount -o remount,bind,ro /sys; mount -o remount,bind,ro /proc/sys/vm");
    with_rom("4G", "16M");
    sh("mount -o remount,bind,rw /sys; mount -o remount,bind,rw /proc/sys/vm");
    println!("  {:<34} {:21}   {}", "4 GiB on small pages", "", compare());
}

/// Each starts with no memory, as at a boot, and just after as much was freed: a hypervisor may be
/// slow to supply what has long been free.
pub fn boot() {
    with_rom("2G", "16M");
    let shape = RomShape::fit(2 << 30).expect("a round size");
    let mut theirs = || {
        sh("yescryptctl rom unload --force");
        let mut memory = Memory::new(shape.bytes()).expect("2 GiB");
        seconds(|| openwall::build_rom(&mut memory, b"seed", shape.r(), 112))
    };
    let load = |cores: &'static str| {
        move || {
            sh("yescryptctl rom unload --force");
            seconds(|| drop(sh(&format!("taskset -c {cores} yescryptctl rom load"))))
        }
    };
    let times = in_turns(5, &mut [&mut theirs, &mut load("0"), &mut load("0,1")]);
    heading("A whole `rom load` of 2 GiB, checksums included");
    report("one core, against Openwall's build", &times[0], &times[1], Some(1.3));
    report("two cores, against our one", &times[1], &times[2], Some(1.8));
}
