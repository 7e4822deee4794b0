//! `bench`.

use serde_json::{Value, json};
use yescrypt_core::Result;
use yescrypt_core::policy::config::Config;
use yescrypt_core::size::Size;
use yescrypt_rom::{Kernel, Params, Rom};

use super::args::Bench;
use crate::rom::measure::{Load, Measured, Style, scratch_rom};
use crate::system::parallel::cores;
use crate::ui::{output, say};

/// Measures one thread, as for a single login, and then all cores, as on a busy server.
fn both(
    kernel: Kernel,
    params: Params,
    rom: Option<Rom<'_>>,
    args: &Bench,
) -> Result<[Measured; 2]> {
    let one = Load { kernel, params, rom, threads: 1, style: Style::Single };
    let all = Load { threads: cores(), style: Style::Interleaved, ..one };
    Ok([one.measure(args.duration)?, all.measure(args.duration)?])
}

fn latencies(measured: &Measured) -> [f64; 3] {
    [measured.percentile(0.0), measured.mean(), measured.percentile(1.0)]
        .map(|seconds| seconds * 1e3)
}

fn as_json(kernel: Kernel, rounds: u32, params: Params, [one, all]: &[Measured; 2]) -> Value {
    let part = |measured: &Measured, threads: usize| {
        let [min, mean, max] = latencies(measured);
        json!({
            "threads": threads,
            "hashes_per_second": measured.rate,
            "latency_ms": { "min": min, "mean": mean, "max": max },
        })
    };
    json!({
        "kernel": kernel.name(), "rounds": rounds,
        "r": params.r(), "n": params.n(), "nrom": params.nrom(),
        "memory_bytes": params.memory(), "rom_bytes": params.rom_bytes(),
        "one_thread": part(one, 1), "all_threads": part(all, cores()),
    })
}

pub fn bench(args: &Bench) -> Result<()> {
    let kernels = args.rounds.iter().map(|&rounds| Ok((rounds, Kernel::available(rounds)?[0])));
    let kernels = kernels.collect::<Result<Vec<_>>>()?;
    let rom_size =
        args.rom_size.or((!kernels.is_empty()).then_some(Size(2 << 30))).filter(|size| size.0 > 0);
    let scratch = rom_size.map(scratch_rom).transpose()?;
    let with_rom = |memory: u64| -> Result<Option<(Params, Option<Rom<'_>>)>> {
        let Some((shape, bytes)) = &scratch else { return Ok(None) };
        Ok(Some((Params::for_rom(*shape, memory)?, Some(Rom::new(bytes)?))))
    };
    if !kernels.is_empty() {
        let bare = [(Params::for_memory(2 << 20)?, None), (Params::for_memory(128 << 20)?, None)];
        return compare_rounds(&kernels, bare.into_iter().chain(with_rom(2 << 20)?), args);
    }

    let (params, rom) = with_rom(args.memory.0)?
        .map_or_else(|| Params::for_memory(args.memory.0).map(|params| (params, None)), Ok)?;
    let kernel = Config::read().kernel();
    let measured = both(kernel, params, rom, args)?;
    if args.format.json {
        return output::json(&as_json(kernel, 6, params, &measured));
    }
    let (ram, rom) = (
        Size(params.memory()),
        params.rom_bytes().map_or("no".into(), |bytes| Size(bytes).to_string()),
    );
    say!(
        "r = {}, N = {}, NROM = {}: {ram} of RAM, {rom} ROM, kernel {}",
        params.r(),
        params.n(),
        params.nrom().unwrap_or(0),
        kernel.name()
    );
    let rows = measured.iter().zip(["1".into(), format!("{}, in pairs", cores())]).map(
        |(measured, threads)| {
            let [min, mean, max] =
                latencies(measured).map(|milliseconds| format!("{milliseconds:.2}"));
            [threads, format!("{:.1}", measured.rate), min, mean, max]
        },
    );
    output::table(["THREADS", "HASHES/S", "MIN MS", "MEAN MS", "MAX MS"], rows)
}

fn compare_rounds<'a>(
    kernels: &[(u32, Kernel)],
    cases: impl Iterator<Item = (Params, Option<Rom<'a>>)>,
    args: &Bench,
) -> Result<()> {
    let (mut rows, mut entries) = (Vec::new(), Vec::new());
    for (params, rom) in cases {
        for &(rounds, kernel) in kernels {
            let measured = both(kernel, params, rom, args)?;
            entries.push(as_json(kernel, rounds, params, &measured));
            let rom = params.rom_bytes().map_or("-".into(), |bytes| Size(bytes).to_string());
            let [one, all] = measured.map(|measured| measured.rate);
            let [a, b, c, d] = [one, one * f64::from(rounds), all, all * f64::from(rounds)]
                .map(|rate| format!("{rate:.0}"));
            rows.push([Size(params.memory()).to_string(), rom, rounds.to_string(), a, b, c, d]);
        }
    }
    if args.format.json {
        return output::json(&json!({ "results": entries }));
    }
    say!("Hashes a second. Stored hashes always have six rounds.");
    output::table(
        ["RAM", "ROM", "ROUNDS", "ONE THREAD", "x ROUNDS", "ALL THREADS", "x ROUNDS"],
        rows,
    )
}
