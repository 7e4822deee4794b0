//! Counters for `yescryptctl status`.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use yescrypt_protocol::{LATENCY_BOUNDS, Reply};

/// Latency is taken over this many of the latest checks.
const SAMPLES: usize = 1024;
/// The rate is taken over this many seconds.
const WINDOW: u64 = 60;

/// How a request or a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A password matched, or a new hash was made.
    Hashed,
    Wrong,
    Denied,
    Unavailable,
    Overloaded,
    Other,
}

impl Outcome {
    pub const ALL: [Self; 6] =
        [Self::Hashed, Self::Wrong, Self::Denied, Self::Unavailable, Self::Overloaded, Self::Other];

    pub fn of(reply: &Reply) -> Self {
        match reply {
            Reply::Match { .. } => Self::Hashed,
            Reply::Mismatch => Self::Wrong,
            Reply::Denied => Self::Denied,
            Reply::Unavailable(_) | Reply::NoShadow(_) => Self::Unavailable,
            Reply::Overloaded => Self::Overloaded,
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
struct Counts {
    requests: u64,
    checks: u64,
    wrong: u64,
    denied: u64,
    unavailable: u64,
    overloaded: u64,
    last_overload: Option<Instant>,
    latencies: VecDeque<Duration>,
    /// How many checks were within each of the bounds, and the time of all.
    within: [u64; LATENCY_BOUNDS.len()],
    total_latency: Duration,
    /// Seconds since the start, each with its number of checks.
    recent: VecDeque<(u64, u64)>,
}

pub struct Statistics {
    started: Instant,
    counts: Mutex<Counts>,
}

impl Statistics {
    pub fn new() -> Self {
        Self { started: Instant::now(), counts: Mutex::default() }
    }

    /// Counts an answer. One that took a hash comes with its latency.
    pub fn count(&self, outcome: Outcome, latency: Option<Duration>) {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        counts.requests += 1;
        match outcome {
            Outcome::Wrong => counts.wrong += 1,
            Outcome::Denied => counts.denied += 1,
            Outcome::Unavailable => counts.unavailable += 1,
            Outcome::Overloaded => {
                counts.overloaded += 1;
                counts.last_overload = Some(Instant::now());
            }
            Outcome::Hashed | Outcome::Other => (),
        }
        let Some(latency) = latency else { return };
        counts.checks += 1;
        counts.total_latency += latency;
        for (count, bound) in counts.within.iter_mut().zip(LATENCY_BOUNDS) {
            *count += u64::from(latency <= Duration::from_micros(bound));
        }
        counts.latencies.truncate(SAMPLES - 1);
        counts.latencies.push_front(latency);
        let now = self.started.elapsed().as_secs();
        match counts.recent.front_mut() {
            Some((second, checks)) if *second == now => *checks += 1,
            _ => counts.recent.push_front((now, 1)),
        }
        counts.recent.truncate(WINDOW as usize);
    }

    pub fn report(&self, workers: usize, queued: usize) -> String {
        let counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.started.elapsed().as_secs();
        let mut latencies = Vec::from(counts.latencies.clone());
        latencies.sort();
        let percentile = |percent: usize| {
            latencies.get(latencies.len() * percent / 100).map_or(0, |time| time.as_micros() as u64)
        };
        let recent = counts.recent.iter().filter(|(second, _)| second + WINDOW > now);
        let pairs = [
            ("uptime_seconds", now),
            ("workers", workers as u64),
            ("requests", counts.requests),
            ("checks", counts.checks),
            ("checks_last_minute", recent.map(|(_, checks)| checks).sum()),
            ("wrong", counts.wrong),
            ("denied", counts.denied),
            ("unavailable", counts.unavailable),
            ("overloaded", counts.overloaded),
            ("queued", queued as u64),
            ("latency_sum_microseconds", counts.total_latency.as_micros() as u64),
            ("latency_p50_microseconds", percentile(50)),
            ("latency_p99_microseconds", percentile(99)),
        ];
        let overload =
            counts.last_overload.map(|at| ("seconds_since_overload", at.elapsed().as_secs()));
        let pairs = pairs.into_iter().chain(overload);
        let buckets = LATENCY_BOUNDS.iter().zip(counts.within);
        let buckets =
            buckets.map(|(bound, count)| format!("latency_within_{bound}_microseconds={count}"));
        pairs
            .map(|(name, value)| format!("{name}={value}"))
            .chain(buckets)
            .collect::<Vec<_>>()
            .join(" ")
    }
}
