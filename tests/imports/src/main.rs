//! Usage: check-imports SOURCE_FOLDER[:LAYER,LAYER...]...
//!
//! Fails if files or folders of a crate import each other in a circle, if a file imports from the
//! `mod.rs` or `lib.rs` above it, or if a layer imports one that is listed after it.

mod graph;
mod source;

use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let mut complaints = Vec::new();
    for argument in std::env::args().skip(1) {
        let (folder, layers) = argument.split_once(':').unwrap_or((&argument, ""));
        let layers: Vec<&str> = layers.split_terminator(',').collect();
        let found = match source::imports(Path::new(folder)) {
            Ok(imports) => graph::complaints(&imports, &layers),
            Err(error) => vec![error.to_string()],
        };
        complaints.extend(found.iter().map(|complaint| format!("{folder}: {complaint}")));
    }
    complaints.iter().for_each(|complaint| eprintln!("{complaint}"));
    if complaints.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
