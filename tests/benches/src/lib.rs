//! Timing two or more contenders in turns, so that the machine's drift hits all alike.

use std::time::Instant;

/// The value at `fraction` of the way through the sorted samples.
pub fn percentile(samples: &[f64], fraction: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * fraction).round() as usize]
}

/// The median.
pub fn median(samples: &[f64]) -> f64 {
    percentile(samples, 0.5)
}

/// The seconds that `work` takes.
pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Runs each contender once to warm up and then `turns` times, and gives each one's results.
pub fn in_turns(turns: usize, contenders: &mut [&mut dyn FnMut() -> f64]) -> Vec<Vec<f64>> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for turn in 0..=turns {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            samples.extend(Some(contender()).filter(|_| turn > 0));
        }
    }
    samples
}

/// How many times faster `ours` is: the median of the ratios within each turn.
pub fn speedup(theirs: &[f64], ours: &[f64]) -> f64 {
    median(&theirs.iter().zip(ours).map(|(theirs, ours)| theirs / ours).collect::<Vec<_>>())
}

/// Starts a table of comparisons.
pub fn heading(title: &str) {
    let [peer, ours, best, ratio, target] = ["peer ms", "ours ms", "at best", "ratio", "target"];
    println!("\n{title:<58} {peer:>10} {ours:>10} {best:>7} {ratio:>7} {target:>7}");
}

/// Prints one comparison of times in seconds, and whether it meets its target.
pub fn report(work: &str, theirs: &[f64], ours: &[f64], target: Option<f64>) {
    let ratio = speedup(theirs, ours);
    let verdict = target.map_or(String::new(), |target| {
        format!("{target:>6.2}x {}", if ratio >= target { "met" } else { "MISSED" })
    });
    // On a shared machine, the quickest turns are those in which the core was ours alone.
    let best = percentile(theirs, 0.05) / percentile(ours, 0.05);
    let (theirs, ours) = (median(theirs) * 1e3, median(ours) * 1e3);
    println!("  {work:<56} {theirs:>10.3} {ours:>10.3} {best:>6.2}x {ratio:>6.2}x {verdict}");
}
