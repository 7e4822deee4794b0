//! `tune`. RAM comes first, because it costs a guesser most; time is added only once RAM runs out.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use yescrypt_core::policy::config::{Config, MIN_MEMORY};
use yescrypt_core::policy::{Policy, check_cost};
use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::size::Size;
use yescrypt_core::{Result, fault};
use yescrypt_rom::{Kernel, Params, Rom};

use super::args::Tune;
use crate::rom::measure::{Load, Style, scratch_rom};
use crate::rom::memory::check_plain_room;
use crate::system::parallel::cores;
use crate::system::process::run_tool;
use crate::ui::{note, output, say};

const TRIAL: Duration = Duration::from_millis(500);
/// The share of the goal that hashing may use. The rest is for PAM, NSS and noise.
const MARGIN: f64 = 0.9;

struct Fit<'a> {
    load: Load<'a>,
    rate: f64,
    latency: f64,
}

/// What starting a process costs, which the setuid helper pays for each check.
fn process_start() -> Result<f64> {
    let start = Instant::now();
    for _ in 0..20 {
        run_tool(Command::new("/proc/self/exe").arg("--version"))?;
    }
    Ok(start.elapsed().as_secs_f64() / 20.0)
}

/// The processor's usual kernel, unless another is clearly faster with every core busy.
fn fastest_kernel(style: Style) -> Result<Kernel> {
    let (kernels, params) = (Kernel::available(6)?, Params::for_memory(2 << 20)?);
    let mut rates = vec![0.0_f64; kernels.len()];
    // They take turns, and each keeps its best rate, because other work can only slow one down.
    for _ in 0..5 {
        for (&kernel, rate) in kernels.iter().zip(&mut rates) {
            let load = Load { kernel, params, rom: None, threads: cores(), style };
            *rate = rate.max(load.measure(TRIAL / 10)?.rate);
        }
    }
    let fastest = (0..kernels.len()).max_by(|&a, &b| rates[a].total_cmp(&rates[b])).unwrap_or(0);
    Ok(kernels[if rates[fastest] > 1.05 * rates[0] { fastest } else { 0 }])
}

pub fn tune(args: &Tune) -> Result<()> {
    let Policy { config, secrets } = Policy::read();
    let scratch = args.rom_size.map(scratch_rom).transpose()?;
    let recipe = config
        .rom
        .as_ref()
        .filter(|_| scratch.is_none())
        .map(|name| secrets.recipe(name))
        .transpose()?;
    let attached = recipe
        .as_ref()
        .map(|recipe| Attached::new(recipe).map_err(|absence| absence.fault(recipe)))
        .transpose()?;
    let (shape, rom) = match &scratch {
        Some((shape, memory)) => (Some(*shape), Some(Rom::new(memory)?)),
        None => (recipe.map(|recipe| recipe.shape), attached.as_ref().and_then(Attached::rom)),
    };
    let (style, overhead) =
        if args.service { (Style::Interleaved, 0.0) } else { (Style::Fresh, process_start()?) };

    let kernel = fastest_kernel(style)?;

    // This gives `None` for a cost that the memory limits forbid.
    let load = |memory: u64, time: u32| {
        let params =
            shape.map_or(Params::for_memory(memory), |shape| Params::for_rom(shape, memory));
        let params = params.and_then(|params| params.with_time(time)).ok()?;
        let load = Load { kernel, params, rom, threads: cores(), style };
        // Hashing may take only half of the free memory, because the machine has other work.
        (check_cost(&params, config.max_memory).is_ok()
            && check_plain_room("hashing", 2 * load.memory()).is_ok())
        .then_some(load)
    };
    let attempt = |load| -> Result<Option<Fit<'_>>> {
        let measured = Load::measure(&load, TRIAL)?;
        let (latency, rate) = (
            measured.percentile(0.95) + overhead,
            1.0 / (1.0 / measured.rate + overhead / cores() as f64),
        );
        note!(
            "{}, t = {}: {:.1} ms, {rate:.0} a second",
            Size(load.params.memory()),
            load.params.t(),
            latency * 1e3
        );
        let meets = args.latency.is_none_or(|goal| latency <= goal.as_secs_f64() * MARGIN)
            && args.rate.is_none_or(|goal| rate * MARGIN >= goal);
        Ok(meets.then_some(Fit { load, rate, latency }))
    };

    let (mut best, mut memory, mut time) = (None, 4 * MIN_MEMORY.0, 0);
    let mut next = load(memory, time);
    while let Some(fit) = next.map(attempt).transpose()?.flatten() {
        best = Some(fit);
        if time == 0 && load(2 * memory, 0).is_some() {
            memory *= 2;
        } else {
            time += 1 + time / 2;
        }
        next = load(memory, time);
    }
    // Without a ROM, r can vary, so try half a step more.
    let doubled_too_far = best.is_some() && next.is_some() && time == 0;
    if doubled_too_far
        && shape.is_none()
        && let Some(between) = load(memory / 4 * 3, 0)
    {
        best = attempt(between)?.or(best);
    }
    let best = best.ok_or(
        fault!(Refused, "not even the smallest hash meets that here").cure(if args.service {
            "ask for less"
        } else {
            "ask for less, or try --service"
        }),
    )?;
    report(&best, args, &config)
}

fn report(Fit { load, rate, latency }: &Fit<'_>, args: &Tune, config: &Config) -> Result<()> {
    let mut lines = vec![
        format!("memory = {}", output::exact(Size(load.params.memory()))),
        format!("time = {}", load.params.t()),
    ];
    if load.kernel.name() != config.kernel().name() {
        lines.push(format!("kernel = {}", load.kernel.name()));
    }
    if args.service && load.memory() > config.service_memory.0 {
        lines.push(format!("service_memory = {}", output::exact(Size(load.memory()))));
    }
    if args.format.json {
        let (memory, time) = (load.params.memory(), load.params.t());
        return output::json(&json!({
            "lines": lines,
            "memory_bytes": memory,
            "time": time,
            "logins_per_second": rate,
            "latency_ms": latency * 1e3,
        }));
    }
    say!(
        "# With all {} cores busy: {rate:.0} logins a second, 95% within {:.1} ms.",
        load.threads,
        latency * 1e3
    );
    output::deliver(lines.join("\n") + "\n")
}
