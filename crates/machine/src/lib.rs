//! How much memory this process may still use. It is for `yescryptd` and `yescryptctl`.

use std::fs;
use std::path::Path;

/// The number on the line of `text` that starts with `key`, as in /proc/meminfo.
pub fn field(text: &str, key: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| match words.next()?.trim_end_matches(':') == key {
        true => words.next()?.parse().ok(),
        false => None,
    })
}

/// The number that a file in /proc or /sys holds.
pub fn number(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// What the machine could give without swapping.
pub fn available() -> Option<u64> {
    field(&fs::read_to_string("/proc/meminfo").ok()?, "MemAvailable").map(|kib| kib << 10)
}

/// What the tightest cgroup above this process would still allow, if any sets a limit.
pub fn cgroup_room() -> Option<u64> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    memberships.lines().filter_map(room_in_hierarchy).min()
}

fn room_in_hierarchy(membership: &str) -> Option<u64> {
    let (controllers, path) = membership.split_once(':')?.1.split_once(':')?;
    let (mount, limit, usage, prefix) = match controllers {
        "" => ("/sys/fs/cgroup", "memory.max", "memory.current", ""),
        "memory" => {
            ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
        }
        _ => return None,
    };
    let own = Path::new(mount).join(path.trim_start_matches('/'));
    let room = |group: &Path| {
        let stat = fs::read_to_string(group.join("memory.stat")).unwrap_or_default();
        let cached = |list: &str| field(&stat, &format!("{prefix}{list}_file")).unwrap_or(0);
        let used =
            number(&group.join(usage))?.saturating_sub(cached("active") + cached("inactive"));
        Some(number(&group.join(limit))?.saturating_sub(used))
    };
    own.ancestors().take_while(|group| group.starts_with(mount)).filter_map(room).min()
}
